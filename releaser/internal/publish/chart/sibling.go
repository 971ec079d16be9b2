package chart

import (
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/imageref"
	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// ownRepositories lists the addresses at which the project's charts are published, as [plainAddress] spells them.
func ownRepositories(cfg *config.Config) (addresses []string) {
	for _, prefix := range cfg.Charts.OCI {
		addresses = append(addresses, plainAddress("oci://"+prefix))
	}
	index := cfg.Charts.Index
	if index == nil {
		return addresses
	}
	// GitHub serves the branch under its own names too, whatever the site's domain.
	owner, repository, _ := strings.Cut(strings.ToLower(index.GitHub), "/")
	site := owner + ".github.io"
	if repository != site {
		site += "/" + repository
	}
	roots := []string{index.URL, "https://" + site, "https://raw.githubusercontent.com/" + index.GitHub + "/" + index.Branch}
	if at, err := config.ParseBucketURL(index.Bucket); err == nil {
		roots = []string{index.URL, at.String()} // as Helm's plugins for buckets spell it
	}
	for _, root := range roots {
		if root == "" {
			continue
		}
		addresses = append(addresses, plainAddress(root))
		for _, channel := range cfg.Channels {
			folder, _ := config.Vars{Project: cfg.Project, Channel: channel.Name}.Expand(index.Path) // the index's target reports one that fails
			addresses = append(addresses, plainAddress(root+"/"+folder))
		}
	}
	return addresses
}

// plainAddress drops what two spellings of one repository's URL may differ in.
func plainAddress(address string) string {
	u, err := url.Parse(strings.ToLower(address))
	if err != nil {
		return address
	}
	if u.Scheme == "oci" {
		// A chart's name follows the address, so that has to be there for Docker Hub's short forms to be told.
		return "oci://" + imageref.WithHost(path.Join(u.Host, u.Path, "chart"))
	}
	return path.Join(strings.TrimSuffix(u.Host, ":443"), u.Path)
}

// sibling returns the package that a dependency on the project's own repository names, or nil.
func (a *assembly) sibling(n need) *config.Package {
	if !slices.Contains(a.repositories, plainAddress(n.repository)) {
		return nil
	}
	for _, pkg := range a.Packages {
		// A package that cannot be read fails the release by itself.
		t := tree{dir: path.Clean(pkg.Path)}
		data, _ := a.source.readFile(t.path(chartFile))
		t.files = files{chartFile: data}
		if t.loadMetadata() != nil || t.meta.Name != n.name {
			continue
		}
		if a.isIndependent(pkg) && !n.accepts(t.meta.Version) {
			return nil // another of its versions is meant
		}
		// A chart that embeds its own name can only mean an earlier version.
		if info, err := a.source.stat(t.dir); err == nil && !os.SameFile(info, a.open[len(a.open)-1].info) {
			return &pkg
		}
	}
	return nil
}

// isIndependent reports whether a package takes neither its version nor an image from the release.
func (a *assembly) isIndependent(pkg config.Package) bool {
	takes := func(image releaseImage) bool { return !keepsImage(pkg, a.vars, image) }
	return pkg.Version == config.Keep && !slices.ContainsFunc(a.releaseImages(a.vars), takes)
}
