package state

import (
	"crypto"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// Feed is what a reader must remember between two reads of the feed.
type Feed struct {
	// URL has no login, unless an earlier Slipway wrote it.
	URL string `json:"url"`
	// HasLogin says that a Secret holds a login for URL's host. See [Store.WithLogin].
	HasLogin bool `json:"hasLogin,omitempty"`
	// AcceptExpired says that an administrator accepts the feed at URL also when it has expired.
	AcceptExpired bool `json:"acceptExpired,omitempty"`
	// Keys signed the last good feed. Like RetiredKeys, they are PEM.
	Keys []string `json:"keys"`
	// RetiredKeys have handed over to others.
	RetiredKeys []string `json:"retiredKeys,omitempty"`
	// Sequence is the highest seen.
	Sequence int64 `json:"sequence"`
	// Mirrors are the last that a command was given.
	Mirrors []source.Mirror `json:"mirrors,omitempty"`
}

// Trusted returns the keys to verify the next feed with. Given keys replace
// the remembered ones, but a retired key stands for its successors: a script
// or an Installation goes on naming the key that it was written with.
func (f Feed) Trusted(given []crypto.PublicKey) ([]crypto.PublicKey, error) {
	texts, err := encodeKeys(given)
	if err != nil {
		return nil, err
	}
	trusted := without(texts, f.RetiredKeys)
	if len(trusted) < len(given) || len(given) == 0 {
		trusted = append(trusted, without(f.Keys, trusted)...)
	}
	return feed.ParseKeys([]byte(strings.Join(trusted, "")))
}

// Trust returns what the next feed of a project must be verified against. See [Feed.Trusted].
func (f Feed) Trust(project string, given []crypto.PublicKey, now time.Time) (feed.Trust, error) {
	keys, err := f.Trusted(given)
	if err != nil {
		return feed.Trust{}, fault.Invalid("the feed's keys: %w\nGive the project's cosign.pub with --key.", err)
	}
	return feed.Trust{Keys: keys, Project: project, Sequence: f.Sequence, Now: now}, nil
}

// IsAt reports whether an address is the remembered one, whatever their logins.
func (f Feed) IsAt(address string) bool {
	remembered, _ := source.SplitLogin(f.URL)
	address, _ = source.SplitLogin(address)
	return address == remembered
}

// Remember notes a feed that was read from url and verified with trusted.
// It ignores one that is older than another reader has noted meanwhile.
func (f *Feed) Remember(url string, read *feed.Feed, trusted []crypto.PublicKey) error {
	if read.Sequence < f.Sequence {
		return nil
	}
	signers, err := encodeKeys(read.Keys())
	if err != nil {
		return err
	}
	before, err := encodeKeys(trusted)
	if err != nil {
		return err
	}
	if len(read.Successions) > 0 {
		f.RetiredKeys = append(f.RetiredKeys, without(before, f.RetiredKeys)...)
	}
	url, login := source.SplitLogin(url)
	f.HasLogin = login != nil || f.HasLogin && source.Origin(url) == source.Origin(f.URL)
	f.URL, f.Sequence, f.Keys, f.RetiredKeys = url, read.Sequence, signers, without(f.RetiredKeys, signers)
	return nil
}

func encodeKeys(keys []crypto.PublicKey) ([]string, error) {
	var texts []string
	for _, key := range keys {
		text, err := envelope.MarshalKey(key)
		if err != nil {
			return nil, err
		}
		texts = append(texts, string(text))
	}
	slices.Sort(texts)
	return slices.Compact(texts), nil
}

func without(keys, others []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return slices.Contains(others, key) })
}
