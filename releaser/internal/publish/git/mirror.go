package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/slipway/slipway/releaser/internal/fault"
)

// A Mirror is a bare repository that stands in for a remote in a dry run. It is
// filled before the run starts, and is not safe for concurrent use.
type Mirror struct {
	// DefaultBranch is the branch that [Mirror.Fill] or [Mirror.CopyRef] last made the default.
	DefaultBranch string

	dir      string
	git      runner
	checkout *Checkout // nil until filled
}

// mirrorSettings let a Scratch fetch from the mirror of a partial clone.
const mirrorSettings = "[uploadpack]\n\tallowFilter = true\n\tallowAnySHA1InWant = true\n[receive]\n\tautogc = false\n"

// NewMirror opens the bare repository at dir, or makes one there.
func NewMirror(dir string, env []string) (*Mirror, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if _, err = os.Stat(filepath.Join(dir, "HEAD")); os.IsNotExist(err) {
		err = initBare(dir)
	}
	if err != nil {
		return nil, err
	}
	config, err := os.OpenFile(filepath.Join(dir, "config"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	_, err = config.WriteString("\n" + mirrorSettings)
	return &Mirror{dir: dir, git: newRunner(dir, env).in(dir)}, errors.Join(err, config.Close())
}

func (m *Mirror) objectDir() string { return filepath.Join(m.dir, "objects") }

// Fill gives a new mirror the checkout's tags, and the branches as origin had
// them at the last fetch; if none is known, the local ones. The default branch
// is origin's, else main, master or the current one. No object is copied: the
// mirror reads the checkout's, so it works only while the checkout is there.
// Only a treeless clone needs its origin, for the folders of old commits.
func (m *Mirror) Fill(ctx context.Context, c *Checkout) error {
	if c.Head == "" {
		return fault.Invalid("%s has no commit yet\nCommit the project first.", c.Root)
	}
	refs, defaultBranch, err := c.refsOfOrigin(ctx)
	if err != nil {
		return err
	}
	// One file takes any number of refs, where update-ref would write one for each.
	var packed []string
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		packed = append(packed, fmt.Sprintf("%s %s", refs[name], name))
	}
	err = errors.Join(borrow(m.objectDir(), c.objectDir()), os.WriteFile(filepath.Join(m.dir, "packed-refs"), lines(packed), 0o644))
	if c.Shallow {
		err = errors.Join(err, copyFile(filepath.Join(c.commonDir, "shallow"), filepath.Join(m.dir, "shallow")))
	}
	m.checkout, m.git = c, m.git.with(c.access...)
	if err := errors.Join(err, m.setDefaultBranch(defaultBranch)); err != nil || !c.treeless {
		return err
	}
	// Git cannot serve a commit whose folders it lacks.
	return m.complete(ctx, m.git.withoutBlobs(), "--filter=blob:none", "--all", string(c.Head))
}

// refsOfOrigin returns the clone's best knowledge of origin's refs, by full name.
func (c *Checkout) refsOfOrigin(ctx context.Context) (refs map[string]ID, defaultBranch string, err error) {
	const tracking = "refs/remotes/origin/"
	out, err := c.git.run(ctx, "for-each-ref", "--format=%(refname) %(objectname) %(symref)", TagPrefix, BranchPrefix, tracking)
	if err != nil {
		return nil, "", err
	}
	refs = map[string]ID{}
	local, remote := map[string]ID{}, map[string]ID{}
	for _, line := range split(out, '\n') {
		fields := strings.Split(line, " ")
		switch name, id := fields[0], ID(fields[1]); {
		case name == tracking+"HEAD":
			defaultBranch = strings.TrimPrefix(fields[2], tracking)
		case strings.HasPrefix(name, tracking):
			remote[BranchPrefix+strings.TrimPrefix(name, tracking)] = id
		case strings.HasPrefix(name, BranchPrefix):
			local[name] = id
		default:
			refs[name] = id
		}
	}
	if len(remote) == 0 {
		remote = local
	}
	maps.Copy(refs, remote)
	for _, name := range []string{defaultBranch, "main", "master", c.Branch} {
		if refs[BranchPrefix+name] != "" {
			return refs, name, nil
		}
	}
	defaultBranch = cmp.Or(c.Branch, "main")
	refs[BranchPrefix+defaultBranch] = c.Head
	return refs, defaultBranch, nil
}

func (m *Mirror) setDefaultBranch(name string) error {
	m.DefaultBranch = name
	return os.WriteFile(filepath.Join(m.dir, "HEAD"), []byte("ref: "+BranchPrefix+name+"\n"), 0o644)
}

// copyFile copies a small file with its modification time, which git compares
// with that of the files that an index lists.
func copyFile(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(to, data, 0o644), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

// CommitWorkTree commits, on top of HEAD and into a filled mirror alone, what
// "git add --all" would stage. Changes at the paths in except are left out. It
// returns HEAD if nothing differs, and moves no ref.
func (m *Mirror) CommitWorkTree(ctx context.Context, when time.Time, except ...string) (ID, error) {
	c := m.checkout
	if c == nil {
		return "", errors.New("the mirror has not been filled from a checkout")
	}
	index := filepath.Join(m.dir, "work-tree-index")
	defer os.Remove(index)
	if err := copyFile(filepath.Join(c.gitDir, "index"), index); err != nil && !os.IsNotExist(err) {
		return "", err
	}
	git := c.git.withEnv("GIT_INDEX_FILE="+index, "GIT_OBJECT_DIRECTORY="+m.objectDir()).
		with(setting{"core.splitIndex", "false"}, setting{"core.safecrlf", "false"})
	tree, err := stageAll(ctx, git, except)
	if err != nil {
		return "", err
	}
	if committed, err := git.run(ctx, "rev-parse", string(c.Head)+"^{tree}"); err != nil || ID(committed) == tree {
		return c.Head, err
	}
	// A sparse, partial clone never got some of these files, and origin lacks the
	// new ones. A Scratch asks one remote for all, so the mirror must have them.
	if c.partial {
		if err := m.complete(ctx, m.git, string(tree)); err != nil {
			return "", err
		}
	}
	return writeCommit(m.objectDir(), tree, c.Head, "Rehearse the work tree", when)
}

// complete fetches from origin the objects that git rev-list misses below revisions.
func (m *Mirror) complete(ctx context.Context, git runner, revisions ...string) error {
	origin, ok := m.checkout.Origin()
	if !ok {
		return nil
	}
	out, err := m.git.run(ctx, append([]string{"rev-list", "--objects", "--quiet", "--missing=print"}, revisions...)...)
	missing := split(strings.ReplaceAll(out, "?", ""), '\n')
	if err != nil || len(missing) == 0 {
		return err
	}
	return fetch(ctx, git.unassuming(), origin, missing, "--no-write-fetch-head")
}

// stageAll lists the paths itself, because git add refuses to leave out an ignored one.
func stageAll(ctx context.Context, git runner, except []string) (tree ID, err error) {
	out, err := git.run(ctx, "ls-files", "-z", "--modified", "--others", "--exclude-standard")
	if err != nil {
		return "", err
	}
	changed := slices.DeleteFunc(split(out, 0), func(path string) bool { return isWithin(path, except) })
	// New files are listed first, but may take the place of deleted ones.
	slices.Reverse(changed)
	if _, err := git.withInput([]byte(strings.Join(changed, "\x00"))).run(ctx, "update-index", "--add", "--remove", "--replace", "-z", "--stdin"); err != nil {
		return "", err
	}
	out, err = git.run(ctx, "write-tree", "--missing-ok")
	return ID(out), err
}

// SetRef points a ref, given by its full name, at id. An empty id deletes it.
func (m *Mirror) SetRef(ctx context.Context, ref string, id ID) error {
	if err := (Update{Ref: ref, New: id}).check(); err != nil {
		return err
	}
	args := []string{"update-ref", ref, string(id)}
	if id == "" {
		args = []string{"update-ref", "-d", ref}
	}
	_, err := m.git.run(ctx, args...)
	return err
}

// SetTag makes or replaces an annotated tag, signed unless signer is nil.
func (m *Mirror) SetTag(ctx context.Context, tag NewTag, signer Signer) error {
	raw, err := tag.Encode(signer)
	if err != nil {
		return err
	}
	id, err := writeBytes(m.objectDir(), plumbing.TagObject, raw)
	if err != nil {
		return err
	}
	return m.SetRef(ctx, TagPrefix+tag.Name, id)
}

// CopyRef makes a ref of the mirror equal to that of a real remote, and returns
// its id: "" if the remote has none. The ref "HEAD" stands for the remote's
// default branch, which also becomes the mirror's.
func (m *Mirror) CopyRef(ctx context.Context, from Remote, ref string) (ID, error) {
	refs, err := listRefs(ctx, m.git, from, ref)
	if err != nil {
		return "", err
	}
	if ref == "HEAD" {
		if refs.DefaultBranch == "" {
			return "", nil
		}
		ref = BranchPrefix + refs.DefaultBranch
		if err := m.setDefaultBranch(refs.DefaultBranch); err != nil {
			return "", err
		}
	}
	id := refs.ByName[ref].ID
	if id != "" {
		if err := m.fetch(ctx, from, ref, id); err != nil {
			return "", err
		}
	}
	return id, m.SetRef(ctx, ref, id)
}

// fetch gets id without its history, unless the ref is one whose history the
// checks of a release may follow.
func (m *Mirror) fetch(ctx context.Context, from Remote, ref string, id ID) error {
	c, ids := m.checkout, []ID{id}
	if c == nil || ref != BranchPrefix+m.DefaultBranch && !strings.HasPrefix(ref, TagPrefix) {
		return fetch(ctx, m.git.unassuming(), from, ids, "--depth=1")
	}
	return fetchHistory(ctx, m.git, from, ids, c.partial)
}
