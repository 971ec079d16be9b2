package release_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

func TestNoSignatureIsNamedBeforeItsContentIsPushed(t *testing.T) {
	l := newLab(t)
	l.tag("v1.0.0")
	l.box.Intercept(func(r sandbox.Request) sandbox.Fault {
		if r.Method == http.MethodPut && strings.Contains(r.Path, "/manifests/sha256:") {
			return sandbox.Fault{Kind: sandbox.Fail}
		}
		return sandbox.Fault{}
	})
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
