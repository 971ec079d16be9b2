//go:build e2e

package cli

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
)

// Each script loads the completion into a real shell, and prints what it offers for the line in $LINE.
func completionScripts() map[string]string {
	return map[string]string{
		"bash": `source /usr/share/bash-completion/bash_completion
			source <(slipway completion bash)
			COMP_LINE=$LINE COMP_POINT=${#LINE} COMP_WORDS=($LINE)
			COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
			__start_slipway
			printf '%s\n' "${COMPREPLY[@]}"`,
		"fish": `slipway completion fish | source
			complete --do-complete $LINE`,
		// Zsh completes only on a terminal.
		"zsh": `zmodload zsh/zpty
			zpty shell zsh -f -i
			zpty -w shell 'autoload -U compinit; compinit -u -D; source <(slipway completion zsh); slipway() { [[ $1 = __* ]] && command slipway "$@" || print got "$@" end$? }'
			zpty -w shell "$LINE"$'\t'
			zpty -r shell out '*got*end[0-9]*'
			print -r -- $out`,
	}
}

func TestCompletionInShells(t *testing.T) {
	repo := gittest.New(t)
	repo.Commit("Start", map[string]string{"slipway.yaml": "project: gull\nchannels: [{name: nightly, tag: 'v{semver}'}]\n"})
	repo.Git("tag", "v1.7.3")
	for shell, script := range completionScripts() {
		for line, want := range map[string]string{
			"slipway keyg":                 "keygen",
			"slipway release --dry":        "--dry-run",
			"slipway tag next --bump mi":   "minor",
			"slipway tag next --channel n": "nightly",
			"slipway verify v1":            "v1.7.3",
		} {
			command := exec.CommandContext(t.Context(), shell, "-c", script)
			command.Dir, command.Env = repo.Dir, append(gittest.Env(t), "LINE="+line, "TERM=xterm")
			if out, err := command.CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
				t.Errorf("%s completes %q to %q, not %s (%v)", shell, line, out, want, err)
			}
		}
	}
}
