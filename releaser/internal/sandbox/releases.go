package sandbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const maxReleaseBody = 125_000

// A Release is a GitHub release or a draft of one.
type Release struct {
	ID                int64
	Tag, Name, Body   string
	Draft, Prerelease bool
	Immutable         bool
	Assets            []Asset // in order of upload
}

type release struct {
	Release
	target    string
	created   time.Time // once published, the commit's date
	published *time.Time
	unlisted  int // how many more list requests miss it
}

// releaseInput is the body of a create or an update.
type releaseInput struct {
	Tag        *string `json:"tag_name"`
	Target     *string `json:"target_commitish"`
	Name       *string `json:"name"`
	Body       *string `json:"body"`
	Draft      *bool   `json:"draft"`
	Prerelease *bool   `json:"prerelease"`
	MakeLatest string  `json:"make_latest"`
}

type releaseJSON struct {
	ID          int64       `json:"id"`
	Tag         string      `json:"tag_name"`
	Target      string      `json:"target_commitish"`
	Name        string      `json:"name"`
	Body        string      `json:"body"`
	Draft       bool        `json:"draft"`
	Prerelease  bool        `json:"prerelease"`
	Immutable   bool        `json:"immutable"`
	CreatedAt   time.Time   `json:"created_at"`
	PublishedAt *time.Time  `json:"published_at"`
	HTMLURL     string      `json:"html_url"`
	UploadURL   string      `json:"upload_url"`
	Assets      []assetJSON `json:"assets"`
}

func (g *GitHub) renderRelease(repo *repo, r *release) releaseJSON {
	assets := []assetJSON{}
	for _, a := range r.Assets {
		assets = append(assets, g.renderAsset(repo, r, a))
	}
	return releaseJSON{
		ID: r.ID, Tag: r.Tag, Target: r.target, Name: r.Name, Body: r.Body, Draft: r.Draft, Prerelease: r.Prerelease,
		Immutable: r.Immutable, CreatedAt: r.created, PublishedAt: r.published, Assets: assets,
		HTMLURL:   fmt.Sprintf("%s/%s/releases/tag/%s", g.URL, repo.name, r.slug()),
		UploadURL: fmt.Sprintf("%s/api/uploads/repos/%s/releases/%d/assets{?name,label}", g.URL, repo.name, r.ID),
	}
}

func (r *release) untagged() string { return fmt.Sprintf("untagged-%020x", r.ID) }

// slug names the release in web addresses. A draft's addresses die when it is published.
func (r *release) slug() string {
	if r.Draft {
		return r.untagged()
	}
	return r.Tag
}

// release returns the first release that matches. The repository may be nil.
func (r *repo) release(matches func(*release) bool) *release {
	if r != nil {
		if i := slices.IndexFunc(r.releases, matches); i >= 0 {
			return r.releases[i]
		}
	}
	return nil
}

func (r *repo) byID(id int64) *release {
	return r.release(func(c *release) bool { return c.ID == id })
}

func (r *repo) byTag(tag string) *release {
	return r.release(func(c *release) bool { return c.Tag == tag && !c.Draft })
}

// latestRelease is the one made latest, or else the full release of the newest commit.
func (r *repo) latestRelease() *release {
	var newest *release
	for _, c := range r.releases {
		switch {
		case c.Draft || c.Prerelease:
		case c.ID == r.latest:
			return c
		case newest == nil || !c.created.Before(newest.created):
			newest = c
		}
	}
	return newest
}

func (r *repo) remove(id int64) {
	r.releases = slices.DeleteFunc(r.releases, func(c *release) bool { return c.ID == id })
}

func (v visitor) sees(r *release) bool { return r != nil && (!r.Draft || v.access == WriteAccess) }

func (g *GitHub) showRelease(r *rest, found *release) reply {
	if !r.sees(found) {
		return notFound()
	}
	return reply{status: http.StatusOK, body: g.renderRelease(r.repo, found)}
}

func (g *GitHub) getRelease(r *rest) reply { return g.showRelease(r, r.repo.byID(r.id())) }

func (g *GitHub) getLatest(r *rest) reply { return g.showRelease(r, r.repo.latestRelease()) }

// getBelowReleases tells apart three paths whose patterns would overlap.
func (g *GitHub) getBelowReleases(r *rest) reply {
	switch first, rest := r.PathValue("id"), r.PathValue("rest"); {
	case first == "tags":
		return g.showRelease(r, r.repo.byTag(rest))
	case first == "assets":
		id, _ := strconv.ParseInt(rest, 10, 64)
		return g.getAsset(r, id)
	case rest == "assets":
		return g.listAssets(r)
	}
	return notFound()
}

func (g *GitHub) listReleases(r *rest) reply {
	var listed []*release
	for _, c := range slices.Backward(r.repo.releases) {
		if c.unlisted > 0 {
			c.unlisted--
		} else if r.sees(c) {
			listed = append(listed, c)
		}
	}
	return page(g, r, listed, func(c *release) releaseJSON { return g.renderRelease(r.repo, c) })
}

func (g *GitHub) createRelease(r *rest) reply {
	var in releaseInput
	if json.Unmarshal(r.body, &in) != nil {
		return badJSON()
	}
	created, refusal := g.addRelease(r.repo, in)
	if created == nil {
		return refusal
	}
	created.unlisted = g.sandbox.settings.Load().ListLag
	return reply{status: http.StatusCreated, body: g.renderRelease(r.repo, created)}
}

func (g *GitHub) addRelease(repo *repo, in releaseInput) (*release, reply) {
	if in.Tag == nil {
		return nil, invalid("Release", "tag_name", "missing_field", "")
	}
	created := &release{Release: Release{ID: g.nextID()}, target: repo.defaultBranch(), created: g.stamp()}
	if refusal, ok := g.apply(repo, created, in); !ok {
		return nil, refusal
	}
	repo.releases = append(repo.releases, created)
	return created, reply{}
}

func (g *GitHub) updateRelease(r *rest) reply {
	var in releaseInput
	found := r.repo.byID(r.id())
	switch {
	case found == nil:
		return notFound()
	case json.Unmarshal(r.body, &in) != nil:
		return badJSON()
	case found.Draft && in.Tag == nil && !g.sandbox.settings.Load().KeepDraftTags:
		in.Tag = new(found.untagged())
	}
	if refusal, ok := g.apply(r.repo, found, in); !ok {
		return refusal
	}
	return g.showRelease(r, found)
}

// apply changes r as asked, or changes nothing and returns the refusal.
func (g *GitHub) apply(repo *repo, r *release, in releaseInput) (reply, bool) {
	next := *r
	assign(&next.Tag, in.Tag)
	assign(&next.target, in.Target)
	assign(&next.Name, in.Name)
	assign(&next.Body, in.Body)
	assign(&next.Draft, in.Draft)
	assign(&next.Prerelease, in.Prerelease)
	if field, code, message := repo.objection(r, &next, in.MakeLatest); field != "" {
		return invalid("Release", field, code, message), false
	}
	if next.Draft {
		next.published = nil
	} else if next.published == nil {
		if !g.publish(repo, &next) {
			return invalid("Release", "target_commitish", "invalid", ""), false
		}
		if !next.Prerelease {
			in.MakeLatest = cmp.Or(in.MakeLatest, "true")
		}
	}
	switch {
	case next.Draft:
	case in.MakeLatest == "true":
		repo.latest = r.ID
	case in.MakeLatest == "legacy", in.MakeLatest == "false" && repo.latest == r.ID:
		repo.latest = 0
	}
	*r = next
	return reply{}, true
}

func assign[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

// objection returns the field that keeps was from becoming next, if there is one.
func (r *repo) objection(was, next *release, makeLatest string) (field, code, message string) {
	rival := r.byTag(next.Tag)
	switch {
	case next.Tag == "" || strings.ContainsAny(next.Tag, " ~^:?*[\\"):
		return "tag_name", "custom", "tag_name is not a valid tag"
	case utf8.RuneCountInString(next.Body) > maxReleaseBody:
		return "body", "custom", fmt.Sprintf("body is too long (maximum is %d characters)", maxReleaseBody)
	case !slices.Contains([]string{"", "true", "false", "legacy"}, makeLatest):
		return "make_latest", "invalid", ""
	case makeLatest == "true" && (next.Draft || next.Prerelease):
		return "make_latest", "custom", "Latest release cannot be draft or prerelease."
	case was.Immutable && (next.Draft || next.Tag != was.Tag):
		return "tag_name", "custom", "tag_name and state cannot be changed when the release is immutable"
	case next.Draft:
	case rival != nil && rival.ID != next.ID:
		return "tag_name", "already_exists", ""
	case !was.Immutable && slices.Contains(r.frozen, next.Tag):
		return "tag_name", "custom", "tag_name was used by an immutable release"
	}
	return "", "", ""
}

// publish creates the tag if it is missing. It reports false if the target is missing too.
func (g *GitHub) publish(repo *repo, r *release) bool {
	ref := "refs/tags/" + r.Tag
	date, err := repo.git("log", "-1", "--format=%ct", ref, "--")
	if err != nil {
		if _, err := repo.git("update-ref", ref, cmp.Or(repo.commit(r.target), "missing"), ""); err != nil {
			return false
		}
		date, _ = repo.git("log", "-1", "--format=%ct", ref, "--")
	}
	seconds, _ := strconv.ParseInt(date, 10, 64)
	r.created, r.published = time.Unix(seconds, 0).UTC(), new(g.stamp())
	if r.Immutable = g.sandbox.settings.Load().ImmutableReleases; r.Immutable {
		repo.frozen = append(repo.frozen, r.Tag)
	}
	return true
}

func (g *GitHub) stamp() time.Time { return g.sandbox.now().UTC().Truncate(time.Second) }

func (g *GitHub) deleteRelease(r *rest) reply {
	if r.repo.byID(r.id()) == nil {
		return notFound()
	}
	r.repo.remove(r.id())
	return reply{status: http.StatusNoContent}
}

// tagOf names the release of a request's id, for a key.
func (g *GitHub) tagOf(r *rest) string {
	if found := g.find(r.name).byID(r.id()); found != nil {
		return found.Tag
	}
	return "(missing)"
}

func createReleaseAction(r *rest) string {
	var in releaseInput
	_ = json.Unmarshal(r.body, &in)
	return "create release " + *cmp.Or(in.Tag, new(""))
}

func (g *GitHub) updateReleaseAction(r *rest) string {
	var in releaseInput
	_ = json.Unmarshal(r.body, &in)
	switch {
	case in.Draft != nil && !*in.Draft:
		return "publish release " + g.tagOf(r)
	case in.MakeLatest == "true":
		return "make latest " + g.tagOf(r)
	}
	return "edit release " + g.tagOf(r)
}

func (g *GitHub) deleteReleaseAction(r *rest) string { return "delete release " + g.tagOf(r) }
