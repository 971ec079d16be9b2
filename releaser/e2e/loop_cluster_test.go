//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/operator/operatortest"
	"github.com/slipway/slipway/tools/testbed"
)

// A loop is a kind cluster on which the operator keeps two products: Tern, and Slipway itself.
type loop struct {
	t          *testing.T
	cluster    *testbed.Cluster
	tern, self *project
	// relays holds the address by which pods reach each project's site.
	relays     map[*project]string
	prometheus string
	shop       string
	client     *client
	// receiver gets Tern's notifications. Pods reach it at the address webhook.
	receiver *operatortest.Receiver
	webhook  string
}

func (l *loop) kubectl(args ...string) string {
	l.t.Helper()
	return testbed.Output(l.t, l.cluster.Command(l.t, "kubectl", args...))
}

func (l *loop) apply(manifest string) {
	l.t.Helper()
	cmd := l.cluster.Command(l.t, "kubectl", "apply", "--filename=-")
	cmd.Stdin = strings.NewReader(manifest)
	testbed.Output(l.t, cmd)
}

// follow applies an Installation of p's feed. The rest of its spec is more.
func (l *loop) follow(name string, p *project, more string) {
	l.t.Helper()
	site := strings.Replace(p.site, hostOf(l.t, p.site), l.relays[p], 1)
	l.apply(fmt.Sprintf("apiVersion: slipway.dev/v1alpha1\nkind: Installation\nmetadata: {name: %s}\nspec:\n  feed: {url: %q, publicKeys: [%q], interval: 5s, mirrors: [%q]}\n%s",
		name, site+"/feed.json", read(l.t, p.publicKey), p.site+"="+site, more))
}

func (l *loop) patch(name, spec string) {
	l.t.Helper()
	l.kubectl("patch", "installation", name, "--type=merge", `--patch={"spec":`+spec+"}")
}

func hostOf(t *testing.T, address string) string {
	u, err := url.Parse(address)
	must(t, err)
	return u.Host
}

// await returns the status of an Installation once it holds. An operation that ends badly meanwhile must be what it waits for.
func (l *loop) await(name, what string, holds func(*v1alpha1.InstallationStatus) bool) *v1alpha1.InstallationStatus {
	l.t.Helper()
	failures := -1
	for deadline := time.Now().Add(8 * time.Minute); ; time.Sleep(time.Second) {
		text, err := l.cluster.Command(l.t, "kubectl", "get", "installation", name, "--output=json").Output()
		if err != nil && time.Now().Before(deadline) {
			continue // a busy machine's API server may time out
		}
		must(l.t, err)
		inst := decode[v1alpha1.Installation](l.t, string(text))
		if inst.Status.ObservedGeneration == inst.Generation && holds(&inst.Status) {
			return &inst.Status
		}
		if failures < 0 {
			failures = len(inst.Status.Failures)
		}
		if len(inst.Status.Failures) > failures && inst.Status.Operation == nil || time.Now().After(deadline) {
			l.t.Fatalf("%s did not come about:\n%s\n%s", what, text, l.evidence())
		}
	}
}

// awaitRest waits until an Installation is ready at tag, with nothing under way.
func (l *loop) awaitRest(name, tag string) *v1alpha1.InstallationStatus {
	l.t.Helper()
	return l.await(name, "a rest at "+tag, func(s *v1alpha1.InstallationStatus) bool {
		return s.Tag == tag && s.Operation == nil && meta.IsStatusConditionTrue(s.Conditions, v1alpha1.ConditionReady)
	})
}

// awaitRollback waits until the upgrade to tag has been undone, and returns the reason.
func (l *loop) awaitRollback(name, tag string) string {
	l.t.Helper()
	return l.await(name, "the rollback of "+tag, func(s *v1alpha1.InstallationStatus) bool {
		return len(s.History) > 0 && s.History[0].To == tag && s.History[0].Result == v1alpha1.ResultRolledBack
	}).History[0].Message
}

func (l *loop) evidence() (all string) {
	for _, args := range [][]string{
		{"get", "pods,jobs,injectorconfigs", "--all-namespaces"},
		{"--namespace=slipway", "logs", "--prefix", "--tail=60", "--selector=app.kubernetes.io/name"},
	} {
		out, _ := l.cluster.Command(l.t, "kubectl", args...).CombinedOutput()
		all += string(out)
	}
	return all
}

// wantContainers looks at the named container of each pod that is not on its way out, as "imageID NAME=value...".
func (l *loop) wantContainers(namespace, name string, count int, want string) {
	l.t.Helper()
	template := fmt.Sprintf(`{{range .items}}{{if not .metadata.deletionTimestamp}}{{$pod := .}}{{range .status.containerStatuses}}{{if eq .name %[1]q}}{{.imageID}}`+
		`{{range $pod.spec.containers}}{{if eq .name %[1]q}}{{range .env}}{{if .value}} {{.name}}={{.value}}{{end}}{{end}}{{end}}{{end}};{{end}}{{end}}{{end}}{{end}}`, name)
	got := l.kubectl("--namespace="+namespace, "get", "pods", "--selector=!job-name", "--output=go-template="+template)
	if strings.Count(got, ";") != count || strings.Count(got, want+";") != count {
		l.t.Fatalf("%s runs as %q, want %d of %q\n%s", name, got, count, want, l.evidence())
	}
}

// A client calls the shop ten times a second, each time on a new connection.
type client struct {
	sync.Mutex
	// answers counts the good ones by the version of the sidecar that gave them.
	answers  map[string]int
	failures []error
}

func startClient(ctx context.Context, address string) *client {
	c := &client{answers: map[string]int{}}
	go func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			version, err := call(address)
			c.Lock()
			if err != nil {
				c.failures = append(c.failures, fmt.Errorf("%s: %w", time.Now().Format(time.TimeOnly), err))
			} else {
				c.answers[version]++
			}
			c.Unlock()
		}
	}()
	return c
}

func call(address string) (version string, err error) {
	once := http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}
	reply, err := once.Get("http://" + address)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && string(body) != "shop" {
		err = fmt.Errorf("%s: %q", reply.Status, body)
	}
	return reply.Header.Get("Via"), err
}

// wantServedBy wants answers through a version's sidecar, and no failure so far.
func (c *client) wantServedBy(t *testing.T, tag string) {
	t.Helper()
	c.Lock()
	defer c.Unlock()
	t.Log("answers by the sidecar's version:", c.answers)
	if len(c.failures) > 0 || c.answers[tag] == 0 {
		t.Errorf("want answers from %s and no failure; the failures are %v", tag, c.failures)
	}
}
