package git

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
)

// The folders of a repository's tags and branches.
const (
	TagPrefix    = "refs/tags/"
	BranchPrefix = "refs/heads/"
)

// A Ref is what a name points at. The zero Ref is an absent one.
type Ref struct {
	ID ID
	// Peeled is what an annotated tag leads to. For any other ref it equals ID.
	Peeled ID
}

// Refs is a remote's refs at one moment.
type Refs struct {
	// DefaultBranch is a short name such as "main". It is empty if that branch has no commit.
	DefaultBranch string
	// ByName is keyed by full names. It holds the default branch whatever was asked for.
	ByName map[string]Ref
}

// Tag returns the tag with that short name.
func (r Refs) Tag(name string) Ref { return r.ByName[TagPrefix+name] }

// Branch returns the commit of the branch with that short name, or "".
func (r Refs) Branch(name string) ID { return r.ByName[BranchPrefix+name].ID }

// Names returns, sorted, what follows prefix in each name that starts with it.
func (r Refs) Names(prefix string) []string {
	var names []string
	for name := range maps.Keys(r.ByName) {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			names = append(names, rest)
		}
	}
	slices.Sort(names)
	return names
}

// ListRefs reads the remote's refs in one exchange. A pattern is a full name, or
// a prefix followed by "*"; with none, every ref is listed. An empty repository
// has no refs, and one that cannot be read is an error. Over HTTP the server
// sends only the refs that are asked for.
func (s *Scratch) ListRefs(ctx context.Context, remote Remote, patterns ...string) (Refs, error) {
	refs, listed, err := s.listers.list(ctx, s.history, remote, patterns)
	if listed || err != nil {
		return refs, err
	}
	return listRefs(ctx, s.history, remote, patterns...)
}

func listRefs(ctx context.Context, git runner, remote Remote, patterns ...string) (Refs, error) {
	// Git would apply patterns on this side too, but by rules of its own.
	out, err := remote.run(ctx, git, "ls-remote", "--symref", remoteName)
	if err != nil {
		return Refs{}, err
	}
	refs := Refs{ByName: map[string]Ref{}}
	for _, line := range split(out, '\n') {
		value, name, _ := strings.Cut(line, "\t")
		if target, symbolic := strings.CutPrefix(value, "ref: "); symbolic {
			if name == "HEAD" {
				refs.DefaultBranch = strings.TrimPrefix(target, BranchPrefix)
			}
			continue
		}
		if err := checkIDs(ID(value)); err != nil {
			return Refs{}, fault.Invalid("%s: %w\nOnly repositories in git's SHA-1 format are supported.", remote, err)
		}
		name, peeled := strings.CutSuffix(name, "^{}")
		switch {
		case name == "HEAD" || !matchesAny(patterns, name) && name != BranchPrefix+refs.DefaultBranch:
		case peeled:
			refs.ByName[name] = Ref{refs.ByName[name].ID, ID(value)}
		default:
			refs.ByName[name] = Ref{ID(value), ID(value)}
		}
	}
	if refs.Branch(refs.DefaultBranch) == "" {
		refs.DefaultBranch = ""
	}
	return refs, nil
}

func matchesAny(patterns []string, name string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, open := strings.CutSuffix(pattern, "*")
		return name == pattern || open && strings.HasPrefix(name, prefix)
	})
}
