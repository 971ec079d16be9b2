package release_test

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

func failManifestsByDigest(r sandbox.Request) sandbox.Fault {
	if r.Method == http.MethodPut && strings.Contains(r.Path, "/manifests/sha256:") {
		return sandbox.Fault{Kind: sandbox.Fail}
	}
	return sandbox.Fault{}
}

func TestRetriesOfAPushLogNoMoreSignatures(t *testing.T) {
	l := newSmallLab(t, "sign: {transparencyLog: true}\n"+twoPlatforms+"gate: {cluster: none}\n")
	l.tag("v1.0.0")
	l.box.Intercept(failManifestsByDigest)
	entries := func(tries int) int {
		l.patient(tries)
		l.box.ClearJournal()
		_, err := l.try("v1.0.0")
		failsWith(t, err, fault.ExitFailed, "pushing to")
		return len(slices.DeleteFunc(l.box.Journal(), func(r sandbox.Request) bool { return !strings.Contains(r.Key, "log entry") }))
	}
	if once, often := entries(1), entries(5); once == 0 || often != once {
		t.Errorf("one try logged %d entries, and five logged %d", once, often)
	}
}

func TestReleaseThatIsAbandonedWhileARegistryIsDownGetsNoTag(t *testing.T) {
	l := newLab(t)
	l.patient(2)
	l.tag("v1.0.0")
	abandon := sync.OnceFunc(func() { must(l.abandon("v1.0.0")) })
	_, err := l.try("v1.0.0", func(_ *project.Clients, req *release.Request) {
		req.Observe = func(e reconcile.Event) {
			if e.Step == "promote" && e.Kind == reconcile.Started {
				l.box.Intercept(sandbox.Once("registry "+imageRepo+": HEAD manifests/v1.0.0", sandbox.Fault{Kind: sandbox.Fail}))
			} else if e.Step == "promote" && strings.Contains(e.Text, "trying again") {
				abandon()
			}
		}
	})
	failsWith(t, err, fault.ExitRefused, "was abandoned")
	equal(t, "the version tags", l.box.Registry.Tags(imageRepo)["v1.0.0"]+l.box.Registry.Tags(chartRepo)["1.0.0"], "")
}

func TestNoSignatureIsNamedBeforeItsContentIsPushed(t *testing.T) {
	l := newLab(t)
	l.tag("v1.0.0")
	l.box.Intercept(failManifestsByDigest)
	_, err := l.try("v1.0.0")
	failsWith(t, err, fault.ExitFailed, "pushing to", "503")
	equal(t, "tags", len(l.box.Registry.Tags(imageRepo))+len(l.box.Registry.Tags(chartRepo)), 0)

	l.box.Intercept(nil)
	l.release("v1.0.0")
	l.finished("v1.0.0")
}

func TestWhatTheComparisonReadsIsFetchedDuringTheBuild(t *testing.T) {
	l := newLab(t)
	l.ship("v1.0.0")
	l.tag("v1.0.1")
	var requests []sandbox.Request
	l.release("v1.0.1", untilSeal, func(_ *project.Clients, req *release.Request) {
		req.Observe = func(e reconcile.Event) {
			if e.Step == "compare" && e.Kind == reconcile.Started {
				l.box.ClearJournal()
			} else if e.Step == "compare" && e.Kind == reconcile.Done {
				requests = l.box.Journal()
			}
		}
	})
	notGit := func(r sandbox.Request) bool { return r.Service != sandbox.ServiceGit }
	equal(t, "git requests, of which one lists the refs", len(slices.DeleteFunc(requests, notGit)), 1)
}
