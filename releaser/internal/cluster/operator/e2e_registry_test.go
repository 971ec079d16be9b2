//go:build e2e

package operator_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/airgap/airgaptest"
	"github.com/slipway/slipway/releaser/internal/cluster/operator/operatortest"
)

func closedNetwork(s *site) {
	s.start()
	s.Release("2.0.0")
	s.Release("3.0.0")
	inner := airgaptest.Start(s.t, s.Name, true)
	awaitMirrored := func(v string, facts ...string) {
		s.t.Helper()
		s.eventually("core runs "+v+" from the registry", func() bool { return strings.HasPrefix(s.image("core"), inner.Image("app")+":"+v+"@sha256:") })
		s.await(append(facts, "tag=v"+v, "Ready=Healthy", "phase=", "Drifted=")...)
		sidecar := s.get().Status.Images[0]
		s.equal("the sidecar", sidecar.Repositories[0]+"@"+sidecar.Digest, inner.Prefix+"/"+s.Sidecar(v))
	}

	for want, edit := range map[string]func(*v1alpha1.Feed){
		"loginSecretName": func(f *v1alpha1.Feed) { f.URL = "https://ann:hunter2@acme.test/feed.json" },
		"oci:// address":  func(f *v1alpha1.Feed) { f.AcceptExpired = true },
	} {
		before := s.get()
		after := before.DeepCopy()
		edit(&after.Spec.Feed)
		refusal := fmt.Sprint(s.Objects.Patch(s.t.Context(), after, client.MergeFrom(before)))
		s.contains(refusal, want)
		s.equal("the refusal", strings.ReplaceAll(refusal, "hunter2", ""), refusal)
	}

	s.Bring(inner, time.Hour, "1.0.0")
	s.edit(func(spec *spec) { spec.Feed.URL = inner.String() })
	s.await("FeedReady=FeedUnavailable")
	s.Apply(s.t, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: closed, namespace: %s}, stringData: {username: ann, password: %q}}",
		operatortest.Namespace, inner.Password+"\n"))
	s.edit(func(spec *spec) { spec.Feed.LoginSecretName = "closed" })
	awaitMirrored("1.0.0", "FeedReady=Verified", "UpToDate=WaitingForBundle", "available=v3.0.0")

	older := s.Sign(time.Hour)
	s.Bring(inner, -time.Hour, "2.0.0")
	s.refresh()
	s.await("FeedReady=FeedExpired", "tag=v1.0.0")
	s.edit(func(spec *spec) { spec.Feed.AcceptExpired = true })
	awaitMirrored("2.0.0", "FeedReady=ExpiryAccepted", "UpToDate=WaitingForBundle")
	s.wantHistory("Install v1.0.0 Succeeded", "Configure v1.0.0 Succeeded", "Upgrade v2.0.0 Succeeded")
	inner.PushFeed(older)
	s.refresh()
	s.await("FeedReady=FeedStale")

	shown, err := json.Marshal(s.get())
	s.check(err)
	if strings.Contains(string(shown)+s.operator.Log(""), inner.Password) {
		s.t.Error("the password is in the Installation or the log")
	}
}

func feedIsDown(s *site) {
	s.start()
	images := fmt.Sprint(s.get().Status.Images)
	s.Serve(nil)
	s.refresh()
	s.edit(func(spec *spec) {
		spec.Packages = []v1alpha1.Package{{Name: "core", Values: values(`{"log": "debug"}`)}}
	})
	s.awaitRest("1.0.0", "FeedReady=FeedUnavailable")
	s.contains(s.values("core"), `"log":"debug"`)
	s.equal("the images", fmt.Sprint(s.get().Status.Images), images)

	// Values that come with another release wait for it.
	s.edit(func(spec *spec) {
		spec.Version, spec.VersionRange, spec.Packages[0].Values = "v2.0.0", "", values(`{"log": "info"}`)
	})
	s.await("Ready=SettingsPending")
	s.wantHistory("Install v1.0.0 Succeeded", "Configure v1.0.0 Succeeded")
}
