// Package notice tells a person of each new version once, where they work.
//
// [Cache.Refresh] copies what a cluster's VersionChecks found into a local
// folder, and [Cache.Show] prints what is new there. Neither asks anyone but the
// API server, so a cluster that has not opted in causes no request and no notice.
//
// The folder holds only empty marks and lines of text, and may be deleted at any time:
//
//	pending/<cluster>     a line to show. The shells test whether this folder exists.
//	<cluster>/looked      its time is that of the last look
//	<cluster>/<finding>   the finding has been queued
package notice

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck"
)

// Interval is the least time between two looks at one cluster.
const Interval = time.Hour

// A Cache is the folder. The empty Cache keeps and shows nothing.
type Cache string

// Locate returns the user's cache, by the rule that the shell scripts follow.
func Locate(getenv func(string) string) Cache {
	if base := getenv("XDG_CACHE_HOME"); base != "" {
		return Cache(filepath.Join(base, "slipway", "notices"))
	}
	for _, name := range []string{"HOME", "USERPROFILE"} {
		if home := getenv(name); home != "" {
			return Cache(filepath.Join(home, ".cache", "slipway", "notices"))
		}
	}
	return ""
}

func digest(text string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(text))) }

func (c Cache) pendingDir() string { return filepath.Join(string(c), "pending") }

func (c Cache) mark(address, name string) string {
	return filepath.Join(string(c), digest(address), name)
}

// Refresh queues a notice if the cluster has news, unless it has looked within
// [Interval]. The notice calls the cluster by name.
func (c Cache) Refresh(ctx context.Context, cluster *versioncheck.Cluster, name string, now time.Time) error {
	looked := c.mark(cluster.Address, "looked")
	if last, err := os.Stat(looked); c == "" || err == nil && now.Sub(last.ModTime()).Abs() < Interval {
		return nil
	}
	// The mark comes first, so that a cluster which fails or refuses is not asked at every command.
	if err := errors.Join(os.MkdirAll(filepath.Dir(looked), 0o700), os.WriteFile(looked, nil, 0o600), os.Chtimes(looked, now, now)); err != nil {
		return err
	}
	checks, err := cluster.Checks(ctx)
	if err != nil && !errors.Is(err, versioncheck.ErrNotInstalled) {
		return err
	}
	var findings []versioncheck.Finding
	details, soon := "kubectl check-version", false
	for _, check := range checks {
		if check.Spec.Suspend {
			continue
		}
		result, err := cluster.StillTrue(ctx, check.Status.VersionResult)
		if err != nil {
			return err
		}
		for _, f := range versioncheck.Findings(result) {
			if !slices.Contains(findings, f) {
				findings = append(findings, f)
			}
		}
		soon = soon || result.Latest == ""
		if check.Spec.URL != versioncheck.DefaultURL {
			details = "kubectl describe versionchecks" // the plugin would ask another endpoint
		}
	}
	switch {
	case len(findings) > 0:
		return c.queue(cluster.Address, findings, fmt.Sprintf("Cluster %s: %s. See `%s`.", name, versioncheck.Sentence(findings), details))
	case soon: // a check has no result yet
		return os.Chtimes(looked, now, now.Add(time.Minute-Interval))
	}
	return c.drop(cluster.Address)
}

// queue makes line the cluster's pending notice, if one of its findings is new or it replaces another.
// Of two processes that bring the same news, only one can create its mark.
func (c Cache) queue(address string, findings []versioncheck.Finding, line string) error {
	pending := filepath.Join(c.pendingDir(), digest(address))
	old, err := os.ReadFile(pending)
	news := err == nil && string(old) != line
	for _, f := range findings {
		mark, err := os.OpenFile(c.mark(address, digest(f.Key)), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
		if err == nil {
			news, err = true, mark.Close()
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if !news {
		return nil
	}
	draft := c.mark(address, fmt.Sprint("draft-", os.Getpid()))
	if err := os.WriteFile(draft, []byte(line), 0o600); err != nil {
		return err
	}
	for range 3 { // another shell may remove the empty folder in between
		if err = errors.Join(os.MkdirAll(c.pendingDir(), 0o700), os.Rename(draft, pending)); err == nil {
			break
		}
	}
	return err
}

func (c Cache) drop(address string) error {
	err := os.RemoveAll(filepath.Join(c.pendingDir(), digest(address)))
	_ = os.Remove(c.pendingDir()) // it stays if another cluster has a notice
	return err
}

// Expire has the next Refresh look at a cluster, which has just been changed.
func (c Cache) Expire(address string) {
	if c != "" {
		_ = os.Remove(c.mark(address, "looked")) // at worst, the look comes within Interval
	}
}

// Show prints and removes every pending notice. Of two processes, the one that removes a notice prints it.
func (c Cache) Show(out io.Writer) {
	if c == "" {
		return
	}
	pending, _ := os.ReadDir(c.pendingDir()) // as a rule there is no such folder
	for _, entry := range pending {
		file := filepath.Join(c.pendingDir(), entry.Name())
		if line, err := os.ReadFile(file); err == nil && os.Remove(file) == nil {
			fmt.Fprintln(out, string(line))
		}
	}
	_ = os.Remove(c.pendingDir()) // it stays if a notice has come meanwhile
}
