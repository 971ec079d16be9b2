package record

import (
	"slices"

	"github.com/slipway/slipway/releaser/feed"
)

// AssetDigest returns the digest of the asset with this name, or "" if there is none.
func (r *Record) AssetDigest(name string) string {
	if i := slices.IndexFunc(r.Assets, func(a Asset) bool { return a.Name == name }); i >= 0 {
		return r.Assets[i].Digest
	}
	return ""
}

// SetDownloads lists those of the downloads that are among the assets.
func (r *Record) SetDownloads(planned []feed.Download) {
	r.Downloads = slices.DeleteFunc(slices.Clone(planned), func(d feed.Download) bool { return r.AssetDigest(d.Asset) == "" })
}
