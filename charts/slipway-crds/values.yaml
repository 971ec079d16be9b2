# This chart has no settings.
