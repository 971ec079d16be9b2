//go:build e2e

package install

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/airgap/airgaptest"
	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// bring fills a registry with the feed and these versions. It returns the feed's bytes.
func (p *project) bring(inner *airgaptest.Registry, versions ...string) []byte {
	for _, v := range versions {
		for _, c := range p.feed.Channels["stable"].Find("v" + v).Packages {
			archive, err := os.ReadFile(filepath.Join(p.dir, c.Locations[0]))
			check(p.t, err)
			inner.PushChart(c.Chart, archive)
		}
		inner.List["v"+v] = []airgap.Image{
			{Reference: "docker.io/library/app:" + v, Digest: digest([]byte(v))}, {Reference: "docker.io/library/ok:latest", Digest: digest(nil)},
		}
	}
	signed, err := os.ReadFile(p.url())
	check(p.t, err)
	inner.PushFeed(signed)
	return signed
}

// remembering returns the commands as they are without --feed.
func (s *site) remembering() Product {
	p := s.commands()
	p.FeedURL = ""
	return p
}

func closedNetwork(t *testing.T, s *site) {
	ctx, inner := t.Context(), airgaptest.Start(t, s.name, false)
	app := func(v string) string { return inner.Image("app") + ":" + v + "@" + digest([]byte(v)) }
	core := pkg("core").with("templates/hooks.yaml", hookPod("migrate", "pre-upgrade", "ok")+"\n---\n"+hookPod("test", "test", "ok")+
		"\n{{ if .Values.backup }}\n---\n"+hookPod("backup", "pre-delete", "quay.io/a/backup:1")+"\n{{ end }}")
	for _, v := range []string{"1.0.0", "2.0.0", "3.0.0"} {
		s.release(v, core)
	}
	s.install(InstallOptions{Version: "1.0.0"})
	old := s.bring(inner, "1.0.0", "2.0.0")

	// The move to the registry comes with an upgrade, to the newest release that it has.
	moved := s.commands()
	moved.FeedURL = inner.String()
	s.ok(moved.Upgrade(ctx, UpgradeOptions{}))
	s.wantRunning("v2.0.0", "core="+app("2.0.0"))
	s.wantWarning("the feed has v3.0.0")
	wantText(t, s.values("core"), `"image":"`+app("2.0.0")+`"`)
	equal(t, "redirected hooks", strings.Count(s.run("helm", "get", "hooks", s.name+"-core"), inner.Image("ok")+":latest@"), 2)
	equal(t, "the registry in the status", s.status().Packages[0].Registry, inner.Prefix)

	p := s.remembering()
	s.written()
	equal(t, "a second run", actions(s.ok(p.Install(ctx, InstallOptions{}))), "")
	_, err := p.Upgrade(ctx, UpgradeOptions{})
	wantError(t, err, fault.ExitRefused, "no bundle has brought v3.0.0")
	_, err = p.Install(ctx, InstallOptions{Common: set(t, "backup=true")})
	wantError(t, err, fault.ExitRefused, "quay.io/a/backup:1")
	s.wantUntouched()

	// A hand edit, and helm, which knows nothing of the registry, are drift.
	for _, edit := range [][]string{
		{"kubectl", "set", "image", "deployment/core", "main=app:2.0.0"},
		{"helm", "upgrade", s.name + "-core", filepath.Join(s.dir, s.name+"-core-2.0.0.tgz"), "--force-conflicts"},
	} {
		drift, err := p.Engine.Drift(ctx)
		check(t, err)
		equal(t, "drift before "+edit[0], len(drift), 0)
		s.run(edit[0], edit[1:]...)
		drift, err = p.Engine.Drift(ctx)
		check(t, err)
		equal(t, "drift after "+edit[0], len(drift), 1)
		s.ok(p.Repair(ctx, nil))
		s.wantRunning("v2.0.0", "core="+app("2.0.0"))
	}

	// The release before the move comes from the registry too.
	s.ok(p.Rollback(ctx, RollbackOptions{}))
	s.wantRunning("v1.0.0", "core="+app("1.0.0"))

	s.publish()
	s.bring(inner, "3.0.0")
	p.Engine.Now = func() time.Time { return time.Now().Add(2 * time.Hour) }
	_, err = p.Upgrade(ctx, UpgradeOptions{})
	wantError(t, err, fault.ExitRefused, "expired", "--accept-expired")
	p.AcceptExpired = new(true)
	s.ok(p.Upgrade(ctx, UpgradeOptions{}))
	s.wantRunning("v3.0.0", "core="+app("3.0.0"))
	s.wantWarning("the feed expired on")
	p.AcceptExpired = nil
	s.ok(p.Install(ctx, InstallOptions{Common: set(t, "image=own.test/app:3")}))
	s.wantRunning("v3.0.0", "core=own.test/app:3")
	inner.PushFeed(old)
	_, err = p.Upgrade(ctx, UpgradeOptions{})
	wantError(t, err, fault.ExitRefused, "older than one seen before")

	// Back on the open feed, the images are the chart's again, and expiry counts.
	s.upgrade(UpgradeOptions{Common: engine.Settings{ResetValues: true}})
	s.wantRunning("v3.0.0", "core=app:3.0.0")
	equal(t, "expiry is accepted", s.status().AcceptExpired, false)
}

func feedIsDown(t *testing.T, s *site) {
	ctx := t.Context()
	var down atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
		} else {
			http.FileServer(http.Dir(s.dir)).ServeHTTP(w, r)
		}
	}))
	defer server.Close()
	s.release("1.0.0", pkg("core").defaults("size: 1000000"), addOn("viz"), addOn("more"), pkg("store").defaults("db: {enabled: false}").
		with("Chart.yaml", "{apiVersion: v2, name: PRODUCT-store, version: VERSION, dependencies: [{name: db, version: 1.0.0, condition: db.enabled}]}").
		with("charts/db/Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}").
		with("charts/db/templates/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: db}, data: {values: here}}"))
	first := s.commands()
	first.FeedURL = source.WithLogin(server.URL+"/feed.json", url.UserPassword("ann", "hunter2"))
	s.ok(first.Install(ctx, InstallOptions{Packages: []string{"core", "store", "viz"}}))
	equal(t, "the state's URL", s.state().Feed.URL, server.URL+"/feed.json")
	p := s.remembering()
	_, err := p.ReadFeed(ctx)
	check(t, err)

	// An earlier Slipway kept the login in the state. The next read moves it out.
	store := state.Store{Client: s.plane.Client, Namespace: s.name, Product: s.name}
	check(t, store.DeleteLogin(ctx))
	_, err = store.Update(ctx, func(old *state.State) error { old.Feed.URL, old.Feed.HasLogin = first.FeedURL, false; return nil })
	check(t, err)
	for range 2 {
		_, err = p.ReadFeed(ctx)
		check(t, err)
		equal(t, "the state's URL", s.state().Feed.URL, server.URL+"/feed.json")
	}

	down.Store(true)
	s.ok(p.Install(ctx, InstallOptions{Common: set(t, "db.enabled=true")}))
	s.wantWarning("the installed charts are used")
	equal(t, "core", s.values("core"), `{"db":{"enabled":true},"image":"app:1.0.0","replicas":1,"size":1000000}`)
	equal(t, "the subchart that was off", s.values("db"), "here")
	equal(t, "the add-on", s.values("viz"), `{"image":"app:1.0.0","replicas":1}`)
	s.ok(p.Upgrade(ctx, UpgradeOptions{Version: "1.0.0", Common: set(t, "log=debug")}))
	wantText(t, s.values("viz"), `"log":"debug"`)

	_, err = p.Upgrade(ctx, UpgradeOptions{Common: set(t, "log=info")})
	wantError(t, err, fault.ExitFailed, "503", "--version v1.0.0")
	_, err = p.Install(ctx, InstallOptions{Packages: []string{"more"}, Common: set(t, "log=info")})
	wantError(t, err, fault.ExitFailed, "503")
	down.Store(false)
	equal(t, "with the feed back", actions(s.ok(p.Upgrade(ctx, UpgradeOptions{}))), "")
	check(t, os.WriteFile(s.url(), []byte("{}"), 0o600))
	_, err = p.Install(ctx, InstallOptions{Common: set(t, "log=info")})
	wantError(t, err, fault.ExitRefused, "malformed")
	s.wantUntouched()

	s.ok(p.Uninstall(ctx, engine.UninstallRequest{}))
	equal(t, "the login", s.get("secret/slipway."+s.name+".login", ".type"), "")
}
