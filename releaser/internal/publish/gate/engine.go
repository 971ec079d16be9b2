package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"sigs.k8s.io/kind/pkg/cluster"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/proc"
)

// ErrNoEngine is wrapped by the refusal to run a gate that needs kind where no container engine answers.
var ErrNoEngine = errors.New("no container engine answers")

const engineTimeout = 30 * time.Second

// An engine is the name of the program that runs kind's nodes.
type engine string

func (e engine) provider() *cluster.Provider {
	switch e {
	case "docker":
		return cluster.NewProvider(cluster.ProviderWithDocker())
	case "podman":
		return cluster.NewProvider(cluster.ProviderWithPodman())
	}
	return cluster.NewProvider(cluster.ProviderWithNerdctl(string(e)))
}

// findEngine returns the engine that env names, or else the first that answers.
// kind's own choice would be any installed client, with or without a daemon.
func findEngine(ctx context.Context, env []string) (engine, error) {
	candidates := []engine{"docker", "podman"}
	switch named := lookUp(env, "KIND_EXPERIMENTAL_PROVIDER"); named {
	case "":
	case "docker", "podman", "nerdctl", "finch", "nerdctl.lima":
		candidates = []engine{engine(named)}
	default:
		return "", fault.Invalid("KIND_EXPERIMENTAL_PROVIDER is %q, which kind does not know\nSet it to docker or podman, or unset it.", named)
	}
	var reasons []string
	for _, e := range candidates {
		err := e.answers(ctx, env)
		if err == nil {
			return e, nil
		}
		reasons = append(reasons, fmt.Sprintf("%s: %v", e, err))
	}
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	return "", fault.Refused("the gate needs kind, and %w (%s)\nStart Docker or podman, or set gate.cluster to none to release without a cluster.",
		ErrNoEngine, strings.Join(reasons, "; "))
}

func (e engine) answers(ctx context.Context, env []string) error {
	ctx, cancel := context.WithTimeout(ctx, engineTimeout)
	defer cancel()
	// Listing containers needs the daemon, and is the first thing that kind does.
	_, err := proc.Command(ctx, "", env, string(e), "ps", "--quiet").Output()
	var exit *exec.ExitError
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("not installed")
	case ctx.Err() != nil:
		return fmt.Errorf("no answer within %s", engineTimeout)
	case errors.As(err, &exit) && len(exit.Stderr) > 0:
		first, _, _ := strings.Cut(strings.TrimSpace(string(exit.Stderr)), "\n")
		return errors.New(first)
	case err == nil && e == "docker":
		// podman's docker alias does not understand what kind asks of Docker.
		version, _ := proc.Command(ctx, "", env, "docker", "--version").Output()
		if !strings.HasPrefix(string(version), "Docker version") {
			return errors.New("it is another engine under that name")
		}
	}
	return err
}

// ensureNodeImage pulls a node image that the engine lacks, unless the run is offline.
func (g Gate) ensureNodeImage(ctx context.Context, e engine, image string) error {
	name := image
	if ref := parseReference(image); e == "podman" {
		// As kind spells it for podman, which has no default registry and takes no tag beside a digest.
		if name = ref.String() + ":" + cmp.Or(ref.tag, "latest"); ref.digest != "" {
			name = ref.String() + "@" + ref.digest
		}
	}
	if proc.Command(ctx, "", g.Env, string(e), "inspect", "--type=image", name).Run() == nil {
		return nil
	}
	if g.Offline {
		return fmt.Errorf("%s lacks the node image %s, and --offline is set", e, image)
	}
	g.logf("pulling %s", image)
	output, err := proc.Command(ctx, "", g.Env, string(e), "pull", name).CombinedOutput()
	if err != nil {
		lines := strings.Split(strings.TrimSpace(string(output)), "\n")
		return fmt.Errorf("%s cannot pull the node image %s: %s", e, image, cmp.Or(httpx.Excerpt(lines[len(lines)-1]), err.Error()))
	}
	return nil
}
