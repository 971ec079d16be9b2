// Package cli is the slipway command, a file for each subcommand.
//
// It is the only layer that reads the environment, the clock and the terminal.
// Results go to standard output and progress to standard error, and both pass
// through one place that masks secrets.
package cli

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/bucket"
)

// extraFormat is the annotation in which a command names a value of --output that it alone takes.
const extraFormat = "format"

// An app is one invocation.
type app struct {
	version        string
	env            *environment
	services       *keyServices
	stdout, stderr io.Writer
	progress       *progress
	buckets        func(httpx.Options) bucket.Opener

	file, output string // the global flags
	// resume is the command that goes on after an interruption, if there is one.
	resume string
}

// Main runs the command line of this process and returns its exit status.
// Buckets connects the cloud drivers, which this package does not link.
func Main(version string, buckets func(httpx.Options) bucket.Opener) int {
	log.SetOutput(io.Discard) // Helm and others print there what they also return
	ctx, stop := interruptible()
	defer stop()

	a := &app{version: cmp.Or(version, moduleVersion()), env: takeEnvironment(), stdout: os.Stdout, stderr: os.Stderr, buckets: buckets}
	a.progress = &progress{out: a.stderr, redact: a.env.secrets.Redact, now: time.Now}
	if fd := int(os.Stderr.Fd()); term.IsTerminal(fd) && a.env.get("TERM") != "dumb" && a.env.get("CI") == "" {
		a.progress.colour = a.env.get("NO_COLOR") == ""
		a.progress.width = func() int { width, _, _ := term.GetSize(fd); return width }
	}
	return a.run(ctx, os.Args[1:])
}

// interruptible returns a context that ends with Ctrl-C, SIGTERM or the loss of the terminal.
// A second Ctrl-C or SIGTERM ends the process at once.
func interruptible() (context.Context, context.CancelFunc) {
	connected := context.Background()
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		// A closing terminal and its shell may each send one, so a second SIGHUP is caught too.
		connected, _ = signal.NotifyContext(connected, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(connected, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		// The signal may also have ended a reader such as tee. Printing must not end the clean-up.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		stop()
	})
	return ctx, stop
}

func moduleVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func (a *app) run(ctx context.Context, args []string) int {
	a.services = &keyServices{ctx: ctx, opened: map[string]func() (crypto.Signer, error){}}
	root, understood := a.rootCommand(), false
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error {
		if err := a.checkFileFlag(command); err != nil {
			return err
		}
		if formats := strings.Fields("text json " + command.Annotations[extraFormat]); !slices.Contains(formats, a.output) {
			return fmt.Errorf("--output is %q, not %s", a.output, strings.Join(formats, " or "))
		}
		understood = true
		return nil
	}
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	a.services.close()
	switch {
	case err == nil:
		return fault.ExitOK
	case ctx.Err() != nil:
		err = errors.New("interrupted")
	case !understood:
		err = fault.Invalid("%s\nSee `%s --help`.", strings.TrimSpace(strings.ReplaceAll(err.Error(), "\n\n", "\n")), command.CommandPath())
	}
	a.printError(err)
	status := fault.ExitStatus(err)
	if status == fault.ExitFailed && a.resume != "" {
		a.notef("To go on, run `%s` again, here or on any machine.", a.resume)
	}
	return status
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "slipway",
		Short: "Turn a signed git tag into a tested, signed release of a Kubernetes project",
		Long: `Slipway turns a signed git tag into a tested, signed release of a Kubernetes project.

To see a whole release, run "slipway demo". In your own project, start with "slipway init".

Results go to standard output, and progress to standard error.
Exit status: 0 done, 1 failed (running again may help), 2 bad usage or configuration, 3 refused.`,
		Version:       a.version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.PersistentFlags().StringVarP(&a.file, "file", "f", "", "the configuration `FILE` (default: slipway.yaml at the repository's root)")
	root.PersistentFlags().StringVarP(&a.output, "output", "o", "text", "the result's `FORMAT`: text or json")
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
		}
		root.AddCommand(commands...)
	}
	group("Setting up", a.demoCommand(), a.initCommand(), a.checkCommand(), a.keygenCommand(), a.schemaCommand())
	group("Releasing", a.diffCommand(), a.prepareCommand(), a.tagCommand(), a.notesCommand(), a.releaseCommand(), a.snapshotCommand(), a.verifyCommand(), a.abandonCommand(), a.feedCommand())
	group("Spreading a release over jobs", a.matrixCommand(), a.buildCommand(), a.gateCommand(), a.publishersCommand())
	group("Running a released product", a.installCommand(), a.upgradeCommand(), a.rollbackCommand(), a.repairCommand(), a.uninstallCommand(), a.statusCommand(), a.injectCommand(), a.bundleCommand())
	group("Running it with Flux or Argo CD", a.followCommand())
	root.AddCommand(a.versionCommand())
	a.addCompletions(root)
	explainArguments(root)
	return root
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print Slipway's version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return a.print(struct {
				Version string `json:"version"`
			}{a.version}, a.version+"\n")
		},
	}
}
