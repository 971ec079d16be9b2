package tag_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/tag"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// verdict expects no error if parts is empty, and else one of the class with every part.
func verdict(t *testing.T, err, class error, parts ...string) {
	t.Helper()
	if len(parts) == 0 || parts[0] == "" {
		if err != nil {
			t.Error(err)
		}
		return
	}
	for _, part := range parts {
		if !errors.Is(err, class) || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v\nwant %q, classed as %q", err, part, class)
		}
	}
}

func newPolicy(t *testing.T, tags config.Tags, signers string) *tag.Policy {
	t.Helper()
	tags.Signers = "SIGNERS"
	channels := []config.Channel{
		{Name: "stable", Tag: "v{semver}", Branches: []string{"main", "release/*", "lts/**"}},
		{Name: "edge", Tag: "edge-{yy}.{m}.{n}"},
	}
	policy, err := tag.NewPolicy(&config.Config{Channels: channels, Tags: tags}, []byte(signers))
	check(t, err)
	return policy
}

func originOf(t *testing.T, r *gittest.Repo) tag.Origin {
	t.Helper()
	scratch := gittest.NewScratch(t, nil)
	refs, err := scratch.ListRefs(t.Context(), r.Remote())
	check(t, err)
	return tag.Origin{Remote: r.Remote(), Refs: refs, Scratch: scratch}
}

func TestCheck(t *testing.T) {
	ssh, pgp, stranger := gittest.SSHSigner(t), gittest.PGPSigner(t), gittest.SSHSigner(t)
	r := gittest.New(t)
	first := r.Commit("One", nil)
	object := r.Tag("v1.0.0", ssh)
	r.Tag("v1.0.1", pgp)
	r.Tag("v1.0.2", nil)
	r.Git("tag", "v1.0.3")
	r.Git("tag", "v1.0.4", "v1.0.0")
	r.Git("tag", "-a", "-m", "Nested", "v1.0.5", "v1.0.0")
	r.Git("tag", "v1.0.6", "HEAD^{tree}")
	r.Tag("nightly", nil)
	for name, branch := range map[string]string{"v1.1.0": "release/1.1", "v1.2.0": "lts/1/2", "v1.3.0": "release/x/y"} {
		r.Git("checkout", "-qb", branch, "main")
		r.Commit(branch, nil)
		r.Tag(name, ssh)
	}
	r.Git("checkout", "-qb", "feature", "main")
	r.Commit("Feature", nil)
	r.Tag("v1.3.2", stranger)
	r.Tag("edge-25.5.1", ssh)
	r.Git("checkout", "-q", "main")
	r.Commit("Two", nil)

	ctx, now, origin := t.Context(), gittest.Time(), originOf(t, r)
	policy := newPolicy(t, config.Tags{}, ssh.Entry+pgp.Entry)
	checked, err := policy.Check(ctx, origin, "v1.0.0", now)
	if err != nil || checked.Object != object || checked.Commit != first || checked.Tag.Channel != "stable" ||
		checked.Signer != (tag.Identity{Name: "test@example.org", Fingerprint: ssh.Fingerprint()}) {
		t.Errorf("%+v, %v", checked, err)
	}
	for name, want := range map[string][]string{
		"v1.0.1": nil, "v1.1.0": nil, "v1.2.0": nil, "edge-25.5.1": nil,
		"v1.0.2":  {"is not signed"},
		"v1.0.3":  {"lightweight"},
		"v1.0.4":  {`made as "v1.0.0"`},
		"v1.0.5":  {"straight at a commit"},
		"v1.0.6":  {"straight at a commit"},
		"v1.3.0":  {"on no branch"},
		"v1.3.2":  {stranger.Fingerprint() + ", which is not in SIGNERS", "Use v1.3.1", "tags.allowGaps", "on no branch"},
		"v3.0.0":  {"has no tag", "skips a number"},
		"nightly": {"fits no channel", "is not signed"},
	} {
		_, err := policy.Check(ctx, origin, name, now)
		verdict(t, err, fault.ErrRefused, want...)
	}

	t.Run("halves", func(t *testing.T) {
		_, err := policy.CheckSignature(ctx, originOf(t, r), "v1.3.0", now)
		verdict(t, err, nil)
		verdict(t, policy.CheckPlace(ctx, originOf(t, r), "v2.0.0", first), nil)
		unpushed := git.ID(strings.Repeat("a", 40))
		verdict(t, policy.CheckPlace(ctx, origin, "v2.0.0", unpushed), fault.ErrRefused, "Push or merge")
	})
	t.Run("lenient", func(t *testing.T) {
		lenient := newPolicy(t, config.Tags{AllowUnsigned: true, AllowGaps: true}, ssh.Entry)
		for name, want := range map[string]string{"v1.0.2": "", "v1.0.3": "", "v1.0.1": pgp.Fingerprint(), "v1.0.4": "made as"} {
			_, err := lenient.Check(ctx, origin, name, now)
			verdict(t, err, fault.ErrRefused, want)
		}
		verdict(t, lenient.CheckPlace(ctx, origin, "v9.0.0", first), nil)
	})
	t.Run("no signers", func(t *testing.T) {
		_, err := newPolicy(t, config.Tags{}, "").Check(ctx, origin, "v1.0.0", now)
		verdict(t, err, fault.ErrRefused, "lists no signers")
		_, err = newPolicy(t, config.Tags{AllowUnsigned: true}, "").Check(ctx, origin, "v1.0.0", now)
		verdict(t, err, nil)
	})
}

func TestBadPolicy(t *testing.T) {
	channels := []config.Channel{{Name: "a", Tag: "v{semver}", Branches: []string{"release/["}}, {Name: "b", Tag: "v{semver}-b"}}
	_, err := tag.NewPolicy(&config.Config{Channels: channels}, nil)
	verdict(t, err, fault.ErrInvalid, "channels[0].branches[0]", "channels[1]: grammar")
}
