package gitops

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/version"
)

func TestThePolicyChoosesTheRelease(t *testing.T) {
	for name, c := range map[string]struct {
		mark     func(*feed.Release) // of v1.2.0
		flags    func(*Request)
		from     string
		to, says string
	}{
		"the newest":      {to: "1.3.0"},
		"a range":         {flags: func(r *Request) { r.Range = "~1.1" }, to: "1.1.0"},
		"a soak":          {flags: func(r *Request) { r.Soak = "30d" }, says: "soaks until"},
		"a required step": {mark: func(r *feed.Release) { r.Required = true }, to: "1.2.0", says: "on the way to v1.3.0"},
		"a breaking one":  {mark: func(r *feed.Release) { r.Breaking = true }, from: "1.1.0", says: "run with --approve v1.3.0"},
		"an approval":     {mark: func(r *feed.Release) { r.Breaking = true }, flags: func(r *Request) { r.Approved = "v1.2.0" }, to: "1.3.0"},
		"a rollout":       {mark: func(r *feed.Release) { r.Rollout = new(0) }, flags: func(r *Request) { r.Range = "<1.3" }, to: "1.1.0"},
		"Kubernetes":      {mark: func(r *feed.Release) { r.Kubernetes = ">=1.40" }, flags: func(r *Request) { r.Range, r.Kubernetes = "<1.3", "1.33" }, to: "1.1.0"},
		"on from a withdrawal": {mark: func(r *feed.Release) { r.Withdrawn = &feed.Withdrawal{RollbackTo: "v1.1.0"} },
			from: "1.2.0", to: "1.3.0"},
		"back from a withdrawal": {mark: func(r *feed.Release) { r.Withdrawn = &feed.Withdrawal{RollbackTo: "v1.1.0"} },
			flags: func(r *Request) { r.Soak = "30d" }, from: "1.2.0", to: "1.1.0", says: "Going back"},
		"from before the feed": {from: "0.9.0", flags: func(r *Request) { r.Range = "1.x" }, to: "1.3.0"},
		"--from":               {from: "7.0.0", flags: func(r *Request) { r.From, r.Range = "v0.9.0", "1.x" }, to: "1.3.0"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUpstream(t, "1.0.0", "1.1.0", "1.2.0", "1.3.0")
			old, _ := version.Parse("0.9.0")
			u.feed.AddOlder("stable", feed.ID{Tag: "v0.9.0", Version: old})
			if u.sign(); c.mark != nil {
				u.mark("v1.2.0", c.mark)
			}
			r, from := u.request("a.yaml"), cmp.Or(c.from, "1.0.0")
			if c.flags != nil {
				c.flags(&r)
			}
			dir := u.folder(map[string]string{"a.yaml": application(from)})
			result := u.follow(dir, r)
			if got := contents(t, dir)["a.yaml"]; got != u.expand(application(cmp.Or(c.to, from))) || !strings.Contains(result.Message, c.says) {
				t.Errorf("got %q and\n%s", result.Message, got)
			}
		})
	}
}

// A clone is a GitOps repository with one Application.
type clone struct {
	*gittest.Repo
	t *testing.T
}

func newClone(u *upstream) clone {
	repo := gittest.New(u.t)
	repo.Commit("Install tern", map[string]string{"a.yaml": u.expand(application("1.0.0"))})
	return clone{repo, u.t}
}

func (c clone) follow(r Request) (Result, error) {
	checkout := c.Open()
	origin, _ := checkout.Origin()
	return WorkTree{Root: c.Dir, Checkout: checkout, Scratch: gittest.NewScratch(c.t, checkout), Origin: origin}.Follow(c.t.Context(), r)
}

func (c clone) want(r Request, reason, to string, changed bool) {
	c.t.Helper()
	got, err := c.follow(r)
	if err != nil || got.Reason != reason || got.To != to || got.Changed != changed {
		c.t.Fatalf("got %+v, %v; want %s to %q, changed: %t", got, err, reason, to, changed)
	}
}

// fresh is what a CI runner gets.
func (c clone) fresh() clone { return clone{gittest.Clone(c.t, c.URL(), "--depth=1"), c.t} }

func TestAnOlderFeedIsRefusedOnAFreshRunner(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.1.0")
	r, c, older := u.request("a.yaml"), newClone(u), u.sign()
	u.withdraw("v1.1.0", "")
	c.want(r, "Newest", "", true)
	c.Commit("Follow", nil)
	c.want(r, "Newest", "", false)

	late := r
	late.Now = r.Now.Add(48 * time.Hour)
	_, err := c.follow(late)
	wantError(t, err, fault.ExitRefused, "has expired")

	u.serve("feed.json", older)
	c.Git("revert", "--no-edit", "HEAD")
	_, err = c.fresh().follow(r)
	wantError(t, err, fault.ExitRefused, "older than one seen before")
}

func TestAFeedBetweenTwoThatSayTheSameIsRefused(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.1.0")
	r, dir := u.request("a.yaml"), u.folder(map[string]string{"a.yaml": application("1.0.0")})
	breaking := func(is bool) { u.mark("v1.1.0", func(r *feed.Release) { r.Breaking = is }) }
	breaking(true)
	u.follow(dir, r)
	breaking(false)
	between := u.sign()
	breaking(true)
	u.follow(dir, r)
	u.serve("feed.json", between)
	_, err := WorkTree{Root: dir}.Follow(t.Context(), r)
	wantError(t, err, fault.ExitRefused, "older than one seen before")
}

func TestARetiredKeyStaysRetired(t *testing.T) {
	u := newUpstream(t, "1.0.0")
	r, retired, dir := u.request("a.yaml"), u.key, u.folder(map[string]string{"a.yaml": application("1.0.0")})
	u.key = newKey(t)
	u.sign(retired)
	u.follow(dir, r)
	forked := feed.New("tern", "stable")
	forked.Sequence = u.feed.Sequence
	u.feed, u.key = forked, retired
	u.release("1.0.0", "1.1.0")
	_, err := WorkTree{Root: dir}.Follow(t.Context(), r)
	wantError(t, err, fault.ExitRefused, "not signed by a trusted key")
}

func TestARevertStands(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.1.0", "1.2.0")
	r, c := u.request("a.yaml"), newClone(u)
	dry := r
	dry.DryRun = true
	c.want(dry, "Upgrading", "v1.2.0", true)
	if status := c.Git("status", "--porcelain"); status != "" {
		t.Fatalf("a dry run wrote %s", status)
	}
	c.want(r, "Upgrading", "v1.2.0", true)
	c.Commit("Follow", nil)
	c.Git("revert", "--no-edit", "HEAD")
	c.fresh().want(r, ReasonDeclined, "", true)
	dry.Retry = "1.2.0"
	c.want(dry, "Upgrading", "v1.2.0", true)

	u.release("1.3.0")
	c.want(r, "Upgrading", "v1.3.0", true)
	c.Commit("Follow", nil)
	u.withdraw("v1.3.0", "v1.0.0")
	c.want(r, "Upgrading", "v1.0.0", true)
	c.Commit("Go back", nil)
	c.Git("revert", "--no-edit", "HEAD")
	c.want(r, ReasonDeclined, "", true)
}

func TestGoingBackFromAWithdrawalDeclinesNothing(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.1.0")
	u.mark("v1.1.0", func(r *feed.Release) { r.Required = true })
	r, dir := u.request("a.yaml"), u.folder(map[string]string{"a.yaml": application("1.0.0")})
	u.follow(dir, r)
	u.release("1.2.0")
	u.follow(dir, r)
	u.withdraw("v1.2.0", "v1.0.0")
	u.follow(dir, r)
	u.release("1.3.0")
	if got := u.follow(dir, r); got.From != "v1.0.0" || got.To != "v1.1.0" {
		t.Errorf("got %+v", got)
	}
}

func TestTheClusterGetsTimeForARequiredRelease(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.1.0", "1.2.0")
	u.mark("v1.1.0", func(r *feed.Release) { r.Required = true })
	r, c := u.request("a.yaml"), newClone(u)
	r.StepWait = time.Hour
	c.want(r, "Upgrading", "v1.1.0", true)
	c.want(r, ReasonUncommitted, "", false)
	c.Commit("Follow", nil)
	c.fresh().want(r, ReasonWaitingForCluster, "", false)
	r.Now = r.Now.Add(time.Hour)
	c.want(r, "Upgrading", "v1.2.0", true)
}

func TestOnlyAStepThatCannotBePassedOverWaits(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.1.0", "1.2.0", "1.3.0")
	r, c := u.request("a.yaml"), newClone(u)
	r.StepWait, r.DryRun = time.Hour, true
	for _, v := range []string{"1.1.0", "1.2.0"} {
		c.Commit("By hand", map[string]string{"a.yaml": u.expand(application(v))})
	}
	c.want(r, "Upgrading", "v1.3.0", true)
	u.mark("v1.3.0", func(r *feed.Release) { r.UpgradeFrom = ">=1.1.0" })
	c.want(r, ReasonWaitingForCluster, "", true)
}

func TestEachClusterHasItsOwnLock(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.1.0")
	dir := u.folder(map[string]string{"staging/a.yaml": application("1.0.0"), "prod/a.yaml": application("1.0.0")})
	u.follow(dir, u.request("staging"))
	r := u.request("prod")
	_, err := WorkTree{Root: dir}.Follow(t.Context(), r)
	wantError(t, err, fault.ExitInvalid, "its own --name")
	if r.Name = "tern-prod"; u.follow(dir, r).To != "v1.1.0" {
		t.Error("prod did not move")
	}
}

func TestAnAlteredChartIsNotProposed(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.1.0")
	u.serve("tern-1.1.0.tgz", []byte("altered"))
	dir := u.folder(map[string]string{"a.yaml": application("1.0.0")})
	_, err := WorkTree{Root: dir}.Follow(t.Context(), u.request("."))
	wantError(t, err, fault.ExitRefused, "not the archive that the feed names")
}

func TestAStoredLockOpens(t *testing.T) {
	data, err := os.ReadFile("../../../testdata/formats/follow-1/tern.lock")
	must(t, err)
	dir := newUpstream(t).folder(map[string]string{lockPath("tern"): string(data)})
	l, err := readLock(t.Context(), folder(dir), "tern")
	must(t, err)
	if keys, err := l.Feed.Trusted(nil); err != nil || len(keys) != 1 || l.Feed.Sequence != 1747224003 ||
		!slices.Equal(l.Moves, []lockedMove{{"v1.0.0", "v1.1.0"}}) || !slices.Equal(l.Closed, []string{"v1.2.0"}) {
		t.Errorf("got %s, %v", l.encode(), err)
	}
	must(t, os.WriteFile(filepath.Join(dir, lockPath("tern")), append([]byte("<<<<<<< HEAD\n"), data...), 0o644))
	_, err = readLock(t.Context(), folder(dir), "tern")
	wantError(t, err, fault.ExitInvalid, "is damaged")
}

func TestTheReviewUsesTheValuesAndShowsNone(t *testing.T) {
	const object = "apiVersion: v1\nkind: Secret\nmetadata: {name: 'x{{ .Values.password | toString | b64enc | lower | trimAll \"=\" }}'}\n"
	u := newUpstream(t)
	u.template = object + "stringData: {a: '{{ .Values.old }}', b: '{{ .Values.unset }}'}\n"
	u.release("1.0.0")
	u.template = "{{ if eq (toString .Values.password) \"hunter2\" }}{{ fail (b64enc .Values.password) }}{{ end }}\n"
	u.release("1.1.0")
	const values = "{old: hunter3, password: hunter4}"
	for name, c := range map[string]struct {
		files map[string]string
		want  []string
	}{
		"values and valuesFrom": {map[string]string{"a.yaml": fluxOCI + "  ref: {tag: 1.0.0}\n---\n" + fluxRelease +
			"spec: {chartRef: {kind: OCIRepository, name: tern}, values: {password: hunter4}, valuesFrom: [{kind: Secret, name: logins}, {kind: ConfigMap, name: m}]}\n" +
			"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {values.yaml: 'old: hunter3'}}"}, []string{"You set old,", "the values in Secret logins"}},
		"valuesObject": {map[string]string{"a.yaml": application("1.0.0") + "    helm: {valuesObject: " + values + "}"}, []string{"You set old,", "Secret"}},
		"parameters":   {map[string]string{"a.yaml": application("1.0.0") + "    helm: {parameters: [{name: old, value: 'hunter3,b'}]}"}, []string{"You set old,"}},
		"valueFiles": {map[string]string{"v/values.txt": values, "v/broken.txt": "a: [hunter5", "a.yaml": argoApp + "spec:\n  sources:\n  - {ref: own, repoURL: x}\n" +
			"  - {repoURL: SITE, chart: tern, targetRevision: 1.0.0, helm: {valueFiles: [$own/v/values.txt, $own/v/broken.txt, $own/gone.yaml, 'https://a:hunter6@git.example/v.yaml?token=hunter7']}}"},
			[]string{"You set old,", "the values in v/broken.txt", "the values in gone.yaml", "a file at a URL"}},
		"valuesInline": {map[string]string{"kustomization.yaml": "helmCharts: [{name: tern, repo: SITE, version: 1.0.0, valuesInline: " + values + "}]"}, []string{"You set old,"}},
		"a parent chart": {map[string]string{"values.yaml": "bird: " + values,
			"Chart.yaml": "dependencies: [{name: tern, alias: bird, repository: SITE, version: 1.0.0}]"}, []string{"You set old,"}},
		"a refusal that quotes a value": {map[string]string{"a.yaml": application("1.0.0") + "    helm: {values: 'password: hunter2'}"}, []string{"values-refused"}},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := WorkTree{Root: u.folder(c.files)}.Follow(t.Context(), u.request("."))
			must(t, err)
			data, err := json.Marshal(result.Reviews)
			must(t, err)
			for _, want := range c.want {
				if !strings.Contains(string(data), want) {
					t.Errorf("%s lacks %q", data, want)
				}
			}
			if text := strings.ToLower(string(data)); strings.Contains(text, "hunter") || strings.Contains(text, "ahvudgvy") {
				t.Errorf("%s has a value", data)
			}
			if allRead := !strings.Contains(string(data), "the values in"); allRead == strings.Contains(string(data), "value unset") {
				t.Errorf("a value that is not set counts only if some were not read: %s", data)
			}
		})
	}
}
