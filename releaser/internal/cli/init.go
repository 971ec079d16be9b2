package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/scaffold"
	"github.com/slipway/slipway/releaser/schema"
)

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of slipway.yaml",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := io.WriteString(a.stdout, schema.JSON())
			return err
		},
	}
}

func (a *app) initCommand() *cobra.Command {
	var req scaffold.Request
	var dryRun, offline bool
	command := &cobra.Command{
		Use:   "init",
		Short: "Read the repository, and write slipway.yaml and the workflows",
		Long: `Read the repository, and write slipway.yaml, the signers file and the workflows.

It reads what the project publishes today from its workflows, Makefiles, scripts, GoReleaser's
file, Dockerfiles, charts and tags, and runs none of them. It marks each guess in the file, and
lists the guesses, what is not carried over, and the secrets and settings that a release needs.
No file is overwritten: with a slipway.yaml in place, it writes those of the others that are missing.`,
		Example: "  slipway init && slipway diff",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.adopt(command.Context(), req, dryRun, offline)
		},
	}
	set := command.Flags()
	set.BoolVar(&dryRun, "dry-run", false, "write nothing, and print the configuration")
	set.BoolVar(&offline, "offline", false, "do not ask GitHub whether the repository is public")
	set.StringVar(&req.Repository, "github", "", "the repository, as `OWNER/NAME` (default: GITHUB_REPOSITORY, else the origin remote)")
	set.BoolVar(&req.KeepDockerfiles, "keep-dockerfiles", false, "have a container engine build every Dockerfile, also one that only packs Go programs")
	return command
}

func (a *app) adopt(ctx context.Context, req scaffold.Request, dryRun, offline bool) (err error) {
	if req.Repository != "" {
		if _, err := config.Parse("", fmt.Appendf(nil, "{project: p, github: %q}", req.Repository), ""); err != nil {
			return fault.Invalid("--github %q is not a GitHub repository's name\nWrite owner/name alone.", req.Repository)
		}
	}
	if req.Checkout, err = git.Open(ctx, ".", a.env.children()); err != nil {
		return err
	}
	req.Repository = cmp.Or(req.Repository, a.env.get("GITHUB_REPOSITORY"), req.Checkout.Repository())
	req.ConfigFile, req.Version, req.Env = config.FileName, a.version, a.env.children()
	if a.file != "" {
		var outside bool
		if req.ConfigFile, outside, err = locate(req.Checkout.Root, a.file); err != nil {
			return err
		} else if outside {
			return fault.Invalid("%s is outside the repository, where no workflow can read it\nName a file inside, or drop --file.", a.file)
		}
	}
	req.IsPublic = func(ctx context.Context) (bool, error) {
		if offline {
			return false, errors.New("--offline is set")
		}
		return a.isPublic(ctx, req)
	}
	plan, err := scaffold.Prepare(ctx, req)
	if err == nil && !dryRun {
		err = plan.Write()
	}
	if err != nil {
		return err
	}
	return a.print(struct {
		*scaffold.Plan
		DryRun bool `json:"dryRun"`
	}{plan, dryRun}, describePlan(plan, dryRun))
}

// isPublic asks with no token, so a repository that is not found is private. One on an Enterprise Server counts as private.
func (a *app) isPublic(ctx context.Context, req scaffold.Request) (bool, error) {
	const patience = 10 * time.Second
	server := strings.TrimRight(cmp.Or(a.env.get("GITHUB_SERVER_URL"), gitHubCom), "/")
	origin, _ := req.Checkout.Origin()
	if scaffold.IsEnterpriseServer(origin.URL) || scaffold.IsEnterpriseServer(server+"/") {
		return false, nil
	}
	api, err := github.New(a.apiURL(server), "", httpx.New(httpx.Options{UserAgent: "slipway/" + a.version, Proxy: http.ProxyFromEnvironment}))
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	described, err := api.Repository(ctx, req.Repository)
	if errors.Is(err, fault.ErrInvalid) {
		return false, nil
	}
	return err == nil && !described.Private, err
}

func describePlan(plan *scaffold.Plan, dryRun bool) string {
	var out strings.Builder
	section := func(title string, rows table) {
		if len(rows) > 0 {
			fmt.Fprintf(&out, "%s:\n%s\n", title, rows)
		}
	}
	verb := "Wrote"
	if dryRun {
		verb = "Would write"
		if content := plan.Files[0].Content; content != "" {
			out.WriteString(content + "\n")
		}
	}
	var written, kept, guesses, notes, skipped, secrets, settings table
	for _, file := range plan.Files {
		if file.Existed {
			kept.add("", file.Path)
		} else {
			written.add("", file.Path)
		}
	}
	for _, note := range plan.Notes {
		notes.add("", "- "+strings.TrimSpace(note.File+" "+note.Text))
	}
	for _, key := range plan.NotConverted {
		skipped.add("", "- "+strings.TrimPrefix(key.File+": "+key.Key+": "+key.Reason, ": "))
	}
	for _, guess := range plan.Guesses {
		guesses.add("", guess.Key, guess.Reason)
	}
	for _, secret := range plan.Secrets {
		if secret.Optional {
			secret.Description = "optional: " + secret.Description
		}
		secrets.add("", secret.Name, secret.Description)
	}
	for _, setting := range plan.Settings {
		settings.add("", "- "+setting)
	}
	section(verb, written)
	section("Left as they are", kept)
	section("A release will hold", contents(plan.Config))
	section("Guesses, each marked GUESS in "+plan.Files[0].Path, guesses)
	section("Not carried over", skipped)
	if len(skipped) > 0 {
		out.WriteString("A step that publishes somewhere else can stay in the release: list it under the key publishers.\n\n")
	}
	section("To check", notes)
	section("Secrets to add to the GitHub environment "+plan.Environment, secrets)
	section("Repository settings", settings)
	out.WriteString("To release, try `slipway release --dry-run --platform host`, commit and push these files, and run `slipway tag create --push`.\n" +
		"First see what would change for users of the last release: run `slipway diff`.\n")
	return out.String()
}

func contents(cfg *config.Config) (rows table) {
	for _, download := range cfg.Downloads {
		if len(download.Binaries) > 0 {
			rows.add("", "download", strings.Join(download.Binaries, ", "), fmt.Sprintf("platforms: %d", len(download.Platforms)))
		}
	}
	for _, image := range cfg.Images {
		rows.add("", "image", image.Name, strings.Join(image.Repositories, ", "))
	}
	for _, pkg := range cfg.Charts.Packages {
		rows.add("", "chart", pkg.Name, pkg.Path)
	}
	for _, m := range cfg.Manifests {
		rows.add("", "manifest", string(m.Name), cmp.Or(m.Kustomization, m.File, strings.Join(m.Packages, ", ")))
	}
	return rows
}
