package install

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"
	"helm.sh/helm/v3/pkg/storage/driver"

	"github.com/slipway/slipway/releaser/internal/cluster/state"
)

// MaxHistory is how many Helm revisions of a package are kept.
const MaxHistory = 20

// stepLabel marks a Helm revision as <journal ID>.<revision>.<first status>.
// It holds the number because helm copies labels to the revisions that it writes.
const stepLabel = "slipway.dev/step"

// A history is a Helm release's revisions, oldest first.
type history []*release.Release

func (c *cluster) history(place state.Place) (history, error) {
	revisions, err := c.releases(place.Namespace).History(place.ReleaseName)
	if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, fmt.Errorf("reading Helm release %s: %w", place, err)
	}
	revisions = slices.DeleteFunc(revisions, incomplete)
	releaseutil.SortByRevision(revisions)
	return revisions, nil
}

func incomplete(r *release.Release) bool {
	return r.Info == nil || r.Chart == nil || r.Chart.Metadata == nil
}

func (h history) at(revision int) *release.Release {
	if i := slices.IndexFunc(h, func(r *release.Release) bool { return r.Version == revision }); i >= 0 {
		return h[i]
	}
	return nil
}

// latest returns the last revision, or one with number 0 and no status.
func (h history) latest() *release.Release {
	if len(h) == 0 {
		return &release.Release{Info: &release.Info{}}
	}
	return h[len(h)-1]
}

// running returns the revision that Helm would upgrade from, or nil if the release is not installed.
func (h history) running() *release.Release {
	if len(h) == 0 || h.latest().Info.Status == release.StatusUninstalled {
		return nil
	}
	for _, r := range slices.Backward(h) {
		if r.Info.Status == release.StatusDeployed {
			return r
		}
	}
	return h.latest()
}

// repeats reports whether the latest revision has the manifest of an earlier one.
func (h history) repeats(revision int) bool {
	earlier := h.at(revision)
	return earlier != nil && earlier != h.latest() && earlier.Manifest == h.latest().Manifest
}

// A progress says what has become of a package since a journal was written.
type progress int

const (
	untouched progress = iota
	touched            // by the journal's step
	overtaken          // by someone else, who is left alone
)

func (h history) progress(j *state.Journal, e state.Entry) progress {
	latest := h.latest()
	removed := latest.Info.Status == release.StatusUninstalling || latest.Info.Status == release.StatusUninstalled
	switch {
	case wrote(j, latest), latest.Version == e.Latest && e.Revision > 0 && removed:
		return touched
	case latest.Version == e.Latest:
		return untouched
	}
	return overtaken
}

func wrote(j *state.Journal, r *release.Release) bool {
	return j != nil && strings.HasPrefix(r.Labels[stepLabel], fmt.Sprintf("%s.%d.", j.ID, r.Version))
}

// isRollback reports whether r is a rollback that j's step wrote.
func isRollback(j *state.Journal, r *release.Release) bool {
	return wrote(j, r) && strings.HasSuffix(r.Labels[stepLabel], release.StatusPendingRollback.String())
}

// A signer is Helm's storage, with [stepLabel] put on each new revision.
type signer struct {
	driver.Driver
	id string
}

func (s signer) Create(key string, r *release.Release) error {
	labels := map[string]string{}
	maps.Copy(labels, r.Labels)
	labels[stepLabel] = fmt.Sprintf("%s.%d.%s", s.id, r.Version, r.Info.Status)
	r.Labels = labels
	return s.Driver.Create(key, r)
}

// sightings lists the Helm releases in the namespaces; an empty one stands for all.
func (c *cluster) sightings(namespaces ...string) ([]sighting, error) {
	var seen []sighting
	// Asking by status leaves out the superseded revisions, which are most.
	statuses := []release.Status{release.StatusDeployed, release.StatusFailed, release.StatusPendingInstall}
	for _, namespace := range namespaces {
		for _, status := range statuses {
			found, err := c.releases(namespace).Query(map[string]string{"owner": "helm", "status": status.String()})
			if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
				return nil, fmt.Errorf("listing Helm releases: %w", err)
			}
			for _, r := range slices.DeleteFunc(found, incomplete) {
				if s := sight(r); !slices.ContainsFunc(seen, func(other sighting) bool { return other.Place == s.Place }) {
					seen = append(seen, s)
				}
			}
		}
	}
	return seen, nil
}

func sight(r *release.Release) sighting {
	about := r.Chart.Metadata
	s := sighting{Place: state.Place{ReleaseName: r.Name, Namespace: r.Namespace}, chart: about.Name, version: about.Version, appVersion: about.AppVersion}
	for _, d := range about.Dependencies {
		s.dependencies = append(s.dependencies, d.Name)
	}
	// An aliased subchart is recorded under its alias, but the lock file has its name.
	if lock := r.Chart.Lock; lock != nil {
		for _, d := range lock.Dependencies {
			s.dependencies = append(s.dependencies, d.Name)
		}
	}
	return s
}
