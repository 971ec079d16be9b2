package notice

import (
	_ "embed"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
)

var (
	//go:embed integration.bash
	wrapperScript string
	//go:embed integration.fish
	fishScript string
)

// Script returns the integration for bash, zsh or fish.
func Script(shell string) (string, error) {
	switch shell {
	case "bash", "zsh":
		return wrapperScript, nil
	case "fish":
		return fishScript, nil
	}
	return "", fault.Invalid("there is no integration for the shell %q\nName bash, zsh or fish.", shell)
}

// Target returns the kubeconfig and the context that kubectl used, given its
// arguments. It reports false unless kubectl has surely just reached that
// cluster as that context's user: a look in the background must not start a login.
func Target(args []string) (kubeconfig, context string, ok bool) {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	online := []string{"get", "describe", "apply", "delete", "edit", "patch", "logs", "exec", "top", "rollout", "scale", "events", "cluster-info", "wait", "drain", "cordon", "uncordon"}
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		switch name {
		case "--kubeconfig":
			kubeconfig = value
		case "--context":
			context = value
		// Fish passes the whole line, with any variable that is set for this command alone.
		case "KUBECONFIG", "-s", "--server", "--cluster", "--user", "--token", "--local", "-h", "--help", "help":
			return "", "", false
		}
		ok = ok || slices.Contains(online, arg)
	}
	return kubeconfig, context, ok
}
