// Package dockerfile has a container engine build one platform of an image.
//
// The engine is told to date everything by the commit, and to leave out what it
// would add about itself. That makes COPY reproducible; what RUN fetches or
// writes is up to the Dockerfile.
package dockerfile

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/proc"
	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// EngineVariable names the engine of one machine, and overrides the configuration.
const EngineVariable = "SLIPWAY_IMAGE_ENGINE"

// ErrNoEngine is wrapped by the refusal to build where no engine answers.
var ErrNoEngine = errors.New("no container engine answers")

// patience bounds the commands that do no work: asking and cleaning up.
const patience = 30 * time.Second

// An Engine is a program that has answered.
type Engine struct {
	Name string
	env  []string
}

// Find returns the engine that env or else the configuration names, or with
// neither the first that answers. Env is free of credentials.
func Find(ctx context.Context, configured string, env []string) (Engine, error) {
	var named string
	for _, pair := range env {
		if value, ok := strings.CutPrefix(pair, EngineVariable+"="); ok {
			named = value
		}
	}
	candidates := config.Engines()
	if named = cmp.Or(named, configured); slices.Contains(candidates, named) {
		candidates = []string{named}
	} else if named != "" {
		return Engine{}, fault.Invalid("%s is %q, which is no engine\nSet it to one of %s, or unset it.", EngineVariable, named, strings.Join(candidates, ", "))
	}
	// The commit dates the image, and buildah refuses to be given two dates.
	env = slices.DeleteFunc(slices.Clone(env), func(pair string) bool { return strings.HasPrefix(pair, "SOURCE_DATE_EPOCH=") })
	var reasons []string
	for _, name := range candidates {
		e := Engine{name, env}
		err := e.answers(ctx)
		if err == nil || ctx.Err() != nil {
			return e, ctx.Err()
		}
		reasons = append(reasons, fmt.Sprintf("%s: %v", name, err))
	}
	return Engine{}, fault.Refused("%w (%s)\nA Dockerfile needs Docker with buildx, podman or buildah. Start or install one; %s chooses it.",
		ErrNoEngine, strings.Join(reasons, "; "), EngineVariable)
}

func (e Engine) answers(ctx context.Context) error {
	if e.Name == config.EngineDocker {
		// podman's docker alias has a buildx too, which lacks the exporters.
		if version, err := e.ask(ctx, "buildx", "version"); err != nil {
			return err
		} else if !strings.Contains(version, "buildx") {
			return errors.New("it is another engine under that name")
		}
	}
	_, err := e.ask(ctx, "ps", "--quiet")
	return err
}

// ask runs a short command. Its error is one line.
func (e Engine) ask(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	out, err := proc.Command(ctx, "", e.env, append([]string{e.Name}, args...)...).Output()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case errors.Is(err, exec.ErrNotFound):
		err = errors.New("not installed")
	case ctx.Err() != nil:
		err = fmt.Errorf("no answer within %s", patience)
	case exited && len(exit.Stderr) > 0:
		first, _, _ := strings.Cut(strings.TrimSpace(string(exit.Stderr)), "\n")
		err = errors.New(first)
	}
	return string(out), err
}

// A Job is an image on one platform.
type Job struct {
	File, Context string // absolute paths
	Target        string
	Platform      config.Platform
	Args, Labels  []string // name=value
	Time          time.Time
	Output        io.Writer // gets what the engine prints; may be nil
}

// Build writes the image as a tar file of an OCI layout, called name, into the
// folder dir. It leaves no image of its own in the engine's store.
func (e Engine) Build(ctx context.Context, job Job, dir, name string) error {
	// The file is named relative to dir, since a colon or a comma in a path would end it.
	run := func(args ...[]string) error {
		return proc.Run(ctx, dir, e.env, job.Output, append([]string{e.Name}, slices.Concat(args...)...)...)
	}
	tag, epoch := "localhost/slipway-build:"+strings.ToLower(rand.Text()), strconv.FormatInt(job.Time.Unix(), 10)
	build := []string{"build", "--format=oci", "--timestamp=" + epoch, "--identity-label=false", "--layers=false", "--force-rm"}
	save := []string{"save", "--quiet", "--format=oci-archive", "--output=" + name, tag}
	switch e.Name {
	case config.EngineBuildah:
		save = []string{"push", "--quiet", tag, "oci-archive:" + name}
	case config.EngineDocker:
		build = []string{"buildx", "build", "--progress=plain", "--provenance=false", "--sbom=false", "--build-arg=SOURCE_DATE_EPOCH=" + epoch}
		err := run(build, []string{"--output=type=oci,rewrite-timestamp=true,dest=" + name}, job.arguments())
		if err == nil || !strings.Contains(err.Error(), "not supported for the docker driver") && !strings.Contains(err.Error(), "not supported for docker driver") {
			return err
		}
		// Without the containerd image store, the default builder can only hand its image to the daemon.
		build, save = append(build, "--load"), []string{"save", "--output=" + name, tag}
	}
	defer func() { _, _ = e.ask(context.WithoutCancel(ctx), "rmi", tag) }() // a failed build has left none
	if err := run(build, []string{"--tag=" + tag}, job.arguments()); err != nil {
		return err
	}
	return run(save)
}

// arguments are those that all engines spell alike.
func (j Job) arguments() []string {
	args := []string{"--file=" + j.File, "--platform=" + string(j.Platform)}
	if j.Target != "" {
		args = append(args, "--target="+j.Target)
	}
	for _, pair := range j.Args {
		args = append(args, "--build-arg="+pair)
	}
	for _, pair := range j.Labels {
		args = append(args, "--label="+pair)
	}
	return append(args, j.Context)
}
