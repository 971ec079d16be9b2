package config

import (
	"fmt"

	"github.com/slipway/slipway/releaser/version"
)

// Scheme returns the tag grammars of the channels.
func (c *Config) Scheme() (*version.Scheme, error) {
	channels := make([]version.Channel, len(c.Channels))
	for i, channel := range c.Channels {
		channels[i] = version.Channel{Name: channel.Name, Grammar: channel.Tag, Also: channel.Also, AllowGaps: c.Tags.AllowGaps}
	}
	scheme, err := version.NewScheme(channels...)
	if err == nil {
		return scheme, nil
	}
	// The channel at fault is the first that cannot join those before it.
	for i := range channels {
		if _, err := version.NewScheme(channels[:i+1]...); err != nil {
			return nil, c.Errorf(fmt.Sprintf("channels[%d]", i), "%w", err)
		}
	}
	return nil, c.Errorf("channels", "%w", err)
}
