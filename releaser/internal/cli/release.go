package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/dryrun"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/publish/target/packagemanager"
	"github.com/slipway/slipway/releaser/version"
)

type releaseFlags struct {
	dryRun, offline     bool
	reannounce          bool
	skipPublishers      bool
	results             []string
	until, reason, dist string
	trace, platform     string
	skipGate            []string
	marks               record.Marks
}

func (a *app) releaseCommand() *cobra.Command {
	var flags releaseFlags
	command := &cobra.Command{
		Use:   "release [TAG]",
		Short: "Build, test, sign and publish a tag",
		Long: `Build, test, sign and publish a tag.

  prepare   check, build, compare, gate, stage, seal    makes nothing public
  ship      promote, publish, pages, pointers, website, read back, repair, announce, publishers

To resume after any failure, run the same command again, on any machine.
A finished release gets no write.

TAG defaults to GITHUB_REF, else to the one release tag on HEAD. A dry run with
neither rehearses the next tag on the work tree.

A breaking change since the previous release is refused, unless the version announces it,
the release is marked --breaking, or diff.accept lists it. A dry run of the work tree only shows it.`,
		Example: `  slipway release --dry-run
  slipway release --dry-run --platform host
  slipway release v1.4.0
  slipway release v1.4.0 --until seal
  slipway release v1.4.0 --skip-gate upgrade --reason "the test registry is down"`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.timed(command.Context(), flags.trace, func(ctx context.Context) error { return a.release(ctx, tagArgument(args), flags) })
		},
	}
	set := command.Flags()
	set.BoolVar(&flags.dryRun, "dry-run", false, "keep every write on this machine; needs no credential")
	set.BoolVar(&flags.offline, "offline", false, "in a dry run, do not read the real pages branch and website")
	set.StringVar(&flags.platform, "platform", "", "in a dry run, build for this `PLATFORM` alone, such as linux/amd64, or host for this machine's")
	set.StringVar(&flags.until, "until", "", "stop after this `STEP`, which must be seal, so that a person can approve")
	set.StringSliceVar(&flags.skipGate, "skip-gate", nil, "do not run this `SUITE`, or the built-in install, helm-tests, upgrade or manifests; the record says so")
	set.StringVar(&flags.reason, "reason", "", "the `TEXT` that says why a suite is skipped")
	set.StringVar(&flags.dist, "dist", "", "the `FOLDER` for what is built (default: the configuration's dist)")
	set.StringArrayVar(&flags.results, "results", nil, "take what slipway build and slipway gate left in this `FOLDER`, in place of building and testing")
	set.BoolVar(&flags.reannounce, "reannounce", false, "send the announcements again")
	set.StringVar(&flags.trace, "trace", "", "write where the time went to this `FILE`, in Chrome's trace format, and show each step's share")
	skipPublishersFlag(command, &flags.skipPublishers)
	markFlags(command, &flags.marks)
	return command
}

func markFlags(command *cobra.Command, marks *record.Marks) {
	set := command.Flags()
	set.BoolVar(&marks.Security, "security", false, "mark the release in the feed as a security fix")
	set.BoolVar(&marks.Breaking, "breaking", false, "mark the release in the feed as breaking, which lets it have breaking changes")
	set.BoolVar(&marks.Irreversible, "irreversible", false, "mark the release in the feed as one that migrates data, so that no cluster rolls back from it; implies --breaking")
	set.BoolVar(&marks.Required, "required", false, "mark the release in the feed as one that no upgrade may skip")
}

func (f releaseFlags) apply(req *release.Request) (err error) {
	switch {
	case f.until != "" && f.until != "seal":
		return fault.Invalid("a release cannot stop at %q\nThe one place to stop is --until seal.", f.until)
	case f.offline && !f.dryRun:
		return fault.Invalid("a real release cannot be made offline\nAdd --dry-run, or drop --offline.")
	case f.platform != "" && !f.dryRun:
		return fault.Invalid("a real release is built for every platform\nAdd --dry-run, or drop --platform.")
	case f.platform != "" && len(f.results) > 0:
		return fault.Invalid("with --results nothing is built, so --platform would have no effect\nDrop one of the two.")
	case len(f.skipGate) > 0 != (strings.TrimSpace(f.reason) != ""):
		return fault.Invalid("--skip-gate and --reason go together\nName the suite, and say why it is skipped; the record keeps both.")
	}
	req.UntilSeal, req.Marks, req.SkipGate = f.until != "", f.marks, map[string]string{}
	req.Results, req.Reannounce, req.SkipPublishers = f.results, f.reannounce, f.skipPublishers
	for _, suite := range f.skipGate {
		req.SkipGate[suite] = f.reason
	}
	if f.platform == "host" {
		f.platform = runtime.GOOS + "/" + runtime.GOARCH
	}
	if req.Platform, err = config.ParsePlatform(f.platform); f.platform != "" && err != nil {
		return fault.Invalid("--platform: %w", err)
	}
	req.Dist, err = filepath.Abs(cmp.Or(f.dist, req.Dist))
	return err
}

func (a *app) release(ctx context.Context, tag string, flags releaseFlags) error {
	p, w, req, err := a.connect(ctx, tag)
	if err != nil {
		return err
	}
	if err := flags.apply(&req); err != nil {
		return err
	}
	if req.Tag == "" {
		if req.Tag, err = a.defaultTag(ctx, p, flags.dryRun); err != nil {
			return err
		}
	}
	if flags.dryRun {
		return a.rehearse(ctx, p, w, req, flags.offline)
	}
	if err := a.checkRealRun(p); err != nil {
		return err
	}
	a.resume = "slipway release " + req.Tag
	if req.UntilSeal {
		a.resume += " --until seal"
	}
	done := a.watch(&req)
	result, err := release.Run(ctx, w, req)
	done()
	if err != nil {
		return err
	}
	if err := a.setPublicKeys(p); err != nil {
		return err
	}
	if result.State == release.Withdrawn {
		return errors.Join(a.print(result, headline(result)+"\n"), a.reportRelease(result, req.Dist, headline(result), nil))
	}
	rows := append(summary(p.cfg, result), waiting(result.Findings)...)
	err = errors.Join(a.print(result, headline(result)+"\n\n"+rows.String()), a.reportRelease(result, req.Dist, headline(result), rows))
	a.reportChanges(result.Changes, false)
	return err
}

// reportRelease gives a workflow the step's summary and outputs.
func (a *app) reportRelease(result *release.Result, dist, title string, rows table) error {
	rec := result.Record
	for _, check := range rec.Gate.Checks {
		if check.Reason == "" && rows != nil {
			rows.add("Passed", check.Name)
		}
	}
	a.summarize(tableSummary(title, rows, a.env.secrets.Redact))
	images := map[string]string{}
	for _, image := range rec.Images {
		images[image.Name] = image.PullAs + ":" + image.Tag + "@" + image.Digest
	}
	encoded, err := json.Marshal(images)
	return errors.Join(err, a.setTagOutputs(tagResult{Tag: rec.Tag, Channel: rec.Channel, Version: rec.Version, Commit: git.ID(rec.Commit)}),
		a.setOutput("state", string(result.State)), a.setOutput("changed", strconv.FormatBool(result.Changed)),
		a.setOutput("url", result.URL), a.setOutput("images", string(encoded)), a.setOutput("dist", dist))
}

func (a *app) checkRealRun(p *workTree) error {
	// The trust settings are read from the repository that the file names, so a tag must not be able to name another.
	if running := a.env.get("GITHUB_REPOSITORY"); running != "" && !strings.EqualFold(running, p.cfg.GitHub) {
		return p.cfg.Errorf("github", "this names %s, but GITHUB_REPOSITORY is %s\nRelease from the project's own repository, or use --dry-run in a fork. After a rename, run in a checkout of the default branch.", p.cfg.GitHub, running)
	}
	if a.env.token("GITHUB_TOKEN") == "" {
		return fault.Invalid("GITHUB_TOKEN is not set\nSet it to a token that may write to %s, or use --dry-run, which needs none.", p.cfg.GitHub)
	}
	return nil
}

func (a *app) defaultTag(ctx context.Context, p *workTree, dryRun bool) (string, error) {
	if name, ok := strings.CutPrefix(a.env.get("GITHUB_REF"), git.TagPrefix); ok {
		return name, nil
	}
	onHead, err := p.checkout.TagsOnHead(ctx)
	if err != nil {
		return "", err
	}
	onHead = slices.DeleteFunc(onHead, func(name string) bool { _, err := p.scheme.Parse(name); return err != nil })
	if dryRun {
		if dirty, err := p.checkout.Dirty(ctx); err != nil {
			return "", err
		} else if dirty || len(onHead) == 0 {
			next, err := p.next(ctx, version.NextOptions{Date: time.Now().UTC()})
			if len(onHead) > 0 {
				a.notef("The work tree differs from %s, so this rehearses the next tag. Name %[1]s to rehearse that.", onHead[0])
			}
			return next.Name, err
		}
	}
	switch len(onHead) {
	case 0:
		return "", fault.Invalid("HEAD has no release tag\nName one, make one with `slipway tag create --push`, or rehearse with --dry-run.")
	case 1:
		return onHead[0], nil
	}
	return "", fault.Refused("HEAD has several release tags: %s\nName the one to release.", strings.Join(onHead, ", "))
}

func (a *app) rehearse(ctx context.Context, p *workTree, w project.Clients, req release.Request, offline bool) error {
	if _, err := p.parseTag(req.Tag); err != nil {
		return err
	}
	a.warnOfMissingSigners(p)
	done := a.watch(&req)
	report, err := dryrun.Run(ctx, w, req, dryrun.Options{Config: p.cfg, Offline: offline})
	done()
	if err != nil {
		return err
	}
	rows := summary(report.Config, report.Result)
	if _, err := os.Stat(filepath.Join(req.Dist, dryrun.WebsitePatch)); err == nil {
		rows.add("Website", "a pull request to "+report.Config.Website.GitHub+"; see "+dryrun.WebsitePatch)
	}
	if _, err := os.Stat(filepath.Join(req.Dist, dryrun.WebsiteDispatch)); err == nil {
		rows.add("Website", "a repository_dispatch to "+report.Config.Website.GitHub+"; see "+dryrun.WebsiteDispatch)
	}
	for _, script := range report.Config.InstallScript {
		rows.add("Install script", "see pages/"+script.Path)
	}
	for _, each := range packagemanager.Packages(report.Config) {
		if each.Channel == report.Record.Channel && report.Record.Application == "" && each.IsIn(report.Record) {
			rows.add("Package", each.Name+" in "+each.GitHub+"; see "+each.Manager+"/")
		}
	}
	if _, err := os.Stat(filepath.Join(req.Dist, dryrun.Announcements)); err == nil {
		rows.add("Announcements", "see "+dryrun.Announcements+"/")
	}
	rows.add("Files", req.Dist)
	title := "Rehearsed " + report.Tag
	if req.Platform != "" {
		title += " for " + string(req.Platform) + " alone"
	}
	text := fmt.Sprintf("%s. Nothing was published; a real run would leave:\n\n%s\nNot rehearsed:\n  - %s\n",
		title, rows, strings.Join(report.NotRehearsed, "\n  - "))
	for _, gap := range report.NotRehearsed {
		rows.add("Not rehearsed", gap)
	}
	// A later step must not take the sandbox's release for a real one.
	rehearsed := &release.Result{State: "rehearsed", Record: report.Record}
	err = a.reportRelease(rehearsed, req.Dist, title+". Nothing was published.", rows)
	if changes := a.reportChanges(report.Changes, true); changes != "" {
		text += "\n" + changes
	}
	return errors.Join(err, a.print(report, text))
}

func headline(result *release.Result) string {
	switch {
	case result.State == release.Withdrawn:
		return result.Tag + " was withdrawn; nothing to do."
	case result.State == release.Sealed:
		return fmt.Sprintf("Sealed %s. To ship it, run `slipway release %[1]s`, which will leave:", result.Tag)
	case !result.Changed:
		return result.Tag + " is released; nothing to do."
	}
	return "Released " + result.Tag + "."
}

// summary says what is where.
func summary(cfg *config.Config, result *release.Result) table {
	var rows table
	rec := result.Record
	rows.add("Release", cmp.Or(result.URL, rec.Repository+" "+rec.Tag))
	for _, image := range rec.Images {
		for _, at := range image.Locations() {
			rows.add("Image", at.ByTag()+"@"+at.Digest)
		}
	}
	for _, chart := range rec.Charts {
		for _, at := range chart.OCI {
			rows.add("Chart", "oci://"+at.ByTag())
		}
	}
	if index := cfg.Charts.Index; index != nil && len(rec.Charts) > 0 {
		if folder, err := pages.IndexFolder(cfg, rec.Channel); err == nil {
			rows.add("Index", onPages(index.URL, index.Bucket, index.GitHub, index.Branch, path.Join(folder, "index.yaml")))
		}
	}
	if !cfg.Pages.None {
		rows.add("Feed", onPages(cfg.Pages.URL, cfg.Pages.Bucket, cfg.Pages.GitHub, cfg.Pages.Branch, pages.FeedFile))
	}
	if rec.Marks.Breaking || rec.Marks.Irreversible {
		rows.add("Marked", "breaking, so clusters that upgrade by themselves wait for approval")
	}
	for _, check := range rec.Gate.Checks {
		if check.Reason != "" {
			rows.add("Skipped", check.Name+": "+check.Reason)
		}
	}
	return rows
}

func waiting(findings []reconcile.Finding) (rows table) {
	for _, f := range findings {
		if f.State == reconcile.Waiting {
			rows.add("Waiting", f.Subject+": "+f.Detail)
		}
	}
	return rows
}

func onPages(url, bucket, repository, branch, file string) string {
	if url != "" {
		return url + "/" + file
	} else if bucket != "" {
		return pages.BucketName(bucket) + "/" + file
	}
	return fmt.Sprintf("%s on %s of %s", file, branch, repository)
}
