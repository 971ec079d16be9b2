package config

import "slices"

// Assets adds the files that users' scripts may verify downloads with.
type Assets struct {
	// ChecksumsCopy is a second name under which checksums.txt is published and signed.
	ChecksumsCopy Template `yaml:"checksumsCopy"`
	// Sign lists the kinds of assets that each get a signature of their own, as checksums.txt has.
	Sign []string `yaml:"sign"`
	// SignDownloads is short for sign: [downloads].
	SignDownloads bool `yaml:"signDownloads"`
	// Certificates gives a file that is signed keyless a .sig and a .pem besides its bundle.
	Certificates bool `yaml:"certificates"`
}

// The entries of [Assets.Sign].
const (
	SignAll       = "all"
	SignDownloads = "downloads"
	SignCharts    = "charts"
	SignManifests = "manifests"
	SignSBOMs     = "sboms"
	SignHookFiles = "hooks"
)

// AssetKinds lists what [Assets.Sign] may hold.
func AssetKinds() []string {
	return []string{SignAll, SignDownloads, SignCharts, SignManifests, SignSBOMs, SignHookFiles}
}

// Signs reports whether each asset of a kind is signed.
func (a Assets) Signs(kind string) bool {
	return slices.Contains(a.Sign, SignAll) || slices.Contains(a.Sign, kind) || a.SignDownloads && kind == SignDownloads
}

func (c *checker) assets() {
	distinct(c, "assets.sign", c.Assets.Sign)
	for i, kind := range c.Assets.Sign {
		c.oneOf(item("assets.sign", i), "kind of asset", kind, AssetKinds())
	}
	if c.Assets.Certificates && c.Sign.Keyless == nil {
		c.reject("assets.certificates", "a key signs, and a key has no certificate\nRemove this, or set sign.keyless.")
	}
}
