apiVersion: v2
name: slipway-operator
description: Upgrades products from their signed feeds, and rolls them back. Install slipway-crds first.
version: 0.0.0
kubeVersion: ">=1.30.0-0"
