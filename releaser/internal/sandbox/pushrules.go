package sandbox

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
)

// A pushCommand moves one ref. An id of zeros stands for no object.
type pushCommand struct{ old, new, ref string }

func isZeroID(id string) bool { return strings.Trim(id, "0") == "" }

// readPushCommands reads the commands that open a push.
func readPushCommands(r io.Reader) []pushCommand {
	var commands []pushCommand
	for {
		line, ok := readPacket(r)
		if !ok {
			return commands
		}
		command, _, _ := strings.Cut(line, "\x00")
		if fields := strings.Split(strings.TrimSuffix(command, "\n"), " "); len(fields) == 3 && strings.HasPrefix(fields[2], "refs/") {
			commands = append(commands, pushCommand{fields[0], fields[1], fields[2]})
		}
	}
}

// A pushRefusal is GitHub's answer to a push that it does not apply.
type pushRefusal struct {
	reason string // git prints it beside each ref
	notice string // git prints each of its lines after "remote:"
}

const workflowTimeoutReason = "Unable to determine if workflow can be created or updated due to timeout; `workflows` scope may be required."

// send writes the report of git's protocol, in the side bands that git asks for.
func (p pushRefusal) send(w http.ResponseWriter, commands []pushCommand) {
	packet := func(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }
	const flush, reportBand, noticeBand = "0000", "\x01", "\x02"
	w.Header().Set("Content-Type", "application/x-git-receive-pack-result")
	var reply strings.Builder
	for line := range strings.Lines(p.notice) {
		reply.WriteString(packet(noticeBand + line))
	}
	reply.WriteString(packet(reportBand + packet("unpack ok\n")))
	for _, c := range commands {
		reply.WriteString(packet(reportBand + packet("ng "+c.ref+" "+p.reason+"\n")))
	}
	reply.WriteString(packet(reportBand+flush) + flush)
	_, _ = io.WriteString(w, reply.String())
}

// servePush applies a push unless the settings forbid it.
func (g *GitHub) servePush(w http.ResponseWriter, r *http.Request, to bare, body io.Reader, frozenTags []string) error {
	settings := g.sandbox.settings.Load()
	if settings.TagCreators == nil && settings.Rulesets == nil && !settings.NoWorkflowsPermission {
		return to.backend(w, r, body, frozenTags)
	}
	saved, err := os.CreateTemp(to.dir, "push-")
	if err != nil {
		return err
	}
	defer os.Remove(saved.Name())
	defer saved.Close()
	size, err := io.Copy(saved, body)
	if err != nil {
		return err
	}
	pack := io.NewSectionReader(saved, 0, size)
	commands := readPushCommands(pack)
	refusal := g.refuseDirectPush(r, to, commands)
	if refusal == nil && settings.TagCreators != nil && !slices.Contains(settings.TagCreators, g.actor(r)) {
		refusal = refuseNewTags(commands)
	}
	if refusal == nil && settings.NoWorkflowsPermission {
		if refusal, err = to.refuseNewWorkflows(commands, pack); err != nil {
			return err
		}
	}
	if refusal != nil {
		refusal.send(w, commands)
		return nil
	}
	return to.backend(w, r, io.NewSectionReader(saved, 0, size), frozenTags)
}

func refuseNewTags(commands []pushCommand) *pushRefusal {
	for _, c := range commands {
		if strings.HasPrefix(c.ref, "refs/tags/") && isZeroID(c.old) {
			return ruleViolation(c.ref, "Cannot create ref due to creations being restricted.")
		}
	}
	return nil
}

func ruleViolation(ref, rule string) *pushRefusal {
	return &pushRefusal{
		reason: "push declined due to repository rule violations",
		notice: "error: GH013: Repository rule violations found for " + ref + ".\n\n- " + rule + "\n\n",
	}
}

// refuseNewWorkflows refuses a workflow file that no branch has with the same content.
func (b bare) refuseNewWorkflows(commands []pushCommand, pack io.Reader) (*pushRefusal, error) {
	commands = slices.DeleteFunc(slices.Clone(commands), func(c pushCommand) bool { return isZeroID(c.new) })
	if len(commands) == 0 {
		return nil, nil
	}
	unpack := b.command("unpack-objects", "-q")
	unpack.Stdin = pack
	if err := unpack.Run(); err != nil {
		return nil, err
	}
	branches, err := b.git("for-each-ref", "--format=%(objectname)", "refs/heads/")
	if err != nil {
		return nil, err
	}
	var known []string
	for branch := range strings.FieldsSeq(branches) {
		known = append(known, b.workflows(branch)...)
	}
	for _, c := range commands {
		for _, entry := range b.workflows(c.new) {
			if _, file, _ := strings.Cut(entry, "\t"); !slices.Contains(known, entry) {
				return &pushRefusal{reason: "refusing to allow a GitHub App to create or update workflow `" + file + "` without `workflows` permission"}, nil
			}
		}
	}
	return nil, nil
}

// workflows returns the lines of git ls-tree for a commit's workflow files.
func (b bare) workflows(id string) []string {
	listing, _ := b.git("ls-tree", "-r", "--end-of-options", id, ".github/workflows/") // what is no commit has none
	return strings.FieldsFunc(listing, func(r rune) bool { return r == '\n' })
}
