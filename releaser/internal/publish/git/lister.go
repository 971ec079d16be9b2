package git

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A release reads a few refs a dozen times. git ls-remote would take three
// processes, a connection and two requests for each, and get every ref that the
// project ever had. A lister keeps git's HTTP helper running instead, and asks
// through it in version 2 of git's protocol: one request, for the refs wanted.
// The user's settings for proxies, certificates and credentials apply as ever.
//
// It is only a short cut. Where it does not work, ls-remote answers or explains.
type lister struct {
	cmd      *exec.Cmd
	stop     context.CancelFunc
	request  io.WriteCloser
	reply    *bufio.Reader
	messages bytes.Buffer
	greeted  bool
}

// errNoShortCut says that git or the server does not speak as a lister needs.
var errNoShortCut = errors.New("no stateless connection")

// listers holds those that are idle. It is safe for concurrent use.
type listers struct {
	mu     sync.Mutex
	idle   map[Remote][]*lister
	unable map[Remote]bool
}

// list reports false if ls-remote has to be asked.
func (p *listers) list(ctx context.Context, git runner, remote Remote, patterns []string) (Refs, bool, error) {
	l := p.take(ctx, git, remote)
	if l == nil {
		return Refs{}, false, nil
	}
	watchdog, unwatch := time.AfterFunc(remote.stall(), l.stop), context.AfterFunc(ctx, l.stop)
	refs, err := l.list(patterns, func() { watchdog.Reset(remote.stall()) })
	stalled, cancelled := !watchdog.Stop(), !unwatch()
	if err == nil && !stalled && !cancelled {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.idle[remote] = append(p.idle[remote], l)
		return refs, true, nil
	}
	l.close()
	switch messages := remote.messages(l.messages.String()); {
	case cancelled:
		return Refs{}, false, failure(ctx, "ls-remote", ctx.Err(), "")
	case stalled:
		return Refs{}, false, remote.stalled("ls-remote")
	case saysThrottled.MatchString(messages): // asking again at once would make it worse
		return Refs{}, false, remote.diagnose("ls-remote", messages)
	case errors.Is(err, errNoShortCut):
		p.mu.Lock()
		defer p.mu.Unlock()
		p.unable[remote] = true
	}
	return Refs{}, false, nil
}

// take returns nil if no lister can be had.
func (p *listers) take(ctx context.Context, git runner, remote Remote) *lister {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle == nil {
		p.idle, p.unable = map[Remote][]*lister{}, map[Remote]bool{}
	}
	if idle := p.idle[remote]; len(idle) > 0 {
		p.idle[remote] = idle[1:]
		return idle[0]
	}
	if !remote.overHTTP() || p.unable[remote] {
		return nil
	}
	// The process serves later calls too, so it must outlive this one's context.
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	l := &lister{cmd: remote.connect(git).command(ctx, "remote-http", remoteName), stop: stop}
	l.cmd.Stderr = &l.messages
	request, inErr := l.cmd.StdinPipe()
	reply, outErr := l.cmd.StdoutPipe()
	if inErr != nil || outErr != nil || l.cmd.Start() != nil {
		stop()
		return nil
	}
	l.request, l.reply = request, bufio.NewReader(reply)
	return l
}

func (p *listers) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, idle := range p.idle {
		for _, l := range idle {
			l.close()
		}
	}
	clear(p.idle)
}

// close lets the helper end by itself, as it does at the end of its input.
func (l *lister) close() {
	defer l.stop()
	defer time.AfterFunc(time.Second, l.stop).Stop()
	_ = l.request.Close()
	_ = l.cmd.Wait() // the process only reads, so how it ends does not matter
}

// greet follows gitremote-helpers(7). The helper answers with an empty line and
// the server's capabilities, or with "fallback".
func (l *lister) greet() error {
	if _, err := io.WriteString(l.request, "stateless-connect git-upload-pack\n"); err != nil {
		return err
	}
	if answer, err := l.reply.ReadString('\n'); err != nil {
		return err
	} else if answer != "\n" {
		return errNoShortCut
	}
	able := false
	err := l.readSection(flushPacket, func(capability string) error {
		if format, ok := strings.CutPrefix(capability, "object-format="); ok && format != "sha1" {
			return errNoShortCut
		}
		able = able || capability == "ls-refs" || strings.HasPrefix(capability, "ls-refs=")
		return nil
	})
	if err == nil && !able {
		return errNoShortCut
	}
	l.greeted = true
	return err
}

// list follows gitprotocol-v2(5). It calls progress with each ref.
func (l *lister) list(patterns []string, progress func()) (Refs, error) {
	if !l.greeted {
		if err := l.greet(); err != nil {
			return Refs{}, err
		}
	}
	request := packet("command=ls-refs") + delimiterPacket + packet("peel") + packet("symrefs")
	if len(patterns) > 0 {
		for _, pattern := range append([]string{"HEAD"}, patterns...) {
			request += packet("ref-prefix " + strings.TrimSuffix(pattern, "*"))
		}
	}
	if _, err := io.WriteString(l.request, request+flushPacket); err != nil {
		return Refs{}, err
	}
	refs := Refs{ByName: map[string]Ref{}}
	err := l.readSection(flushPacket, func(line string) error {
		progress()
		return refs.add(line, patterns)
	})
	if err != nil {
		return Refs{}, err
	}
	// Only the helper's own mark shows that the server's reply came whole.
	return refs, l.readSection(endPacket, func(string) error { return errNoShortCut })
}

// add takes in a line of ls-refs: an id, a name and attributes.
func (r *Refs) add(line string, patterns []string) error {
	fields := strings.Split(line, " ")
	if len(fields) < 2 {
		return errNoShortCut
	}
	name, ref := fields[1], Ref{ID(fields[0]), ID(fields[0])}
	for _, attribute := range fields[2:] {
		switch key, value, _ := strings.Cut(attribute, ":"); {
		case key == "peeled":
			ref.Peeled = ID(value)
		case key == "symref-target" && name == "HEAD" && strings.HasPrefix(value, BranchPrefix):
			r.DefaultBranch, r.ByName[value] = strings.TrimPrefix(value, BranchPrefix), ref
		}
	}
	if name != "HEAD" && matchesAny(patterns, name) {
		r.ByName[name] = ref
	}
	return checkIDs(ref.ID, ref.Peeled)
}

// The packets that hold no text.
const (
	flushPacket     = "0000"
	delimiterPacket = "0001"
	endPacket       = "0002"
)

func packet(line string) string { return fmt.Sprintf("%04x%s\n", len(line)+5, line) }

// readSection visits the lines up to the packet last.
func (l *lister) readSection(last string, visit func(line string) error) error {
	for {
		var head [4]byte
		if _, err := io.ReadFull(l.reply, head[:]); err != nil || string(head[:]) == last {
			return err
		}
		size, err := strconv.ParseUint(string(head[:]), 16, 16)
		if err != nil || size < 4 {
			return errNoShortCut
		}
		line := make([]byte, size-4)
		if _, err := io.ReadFull(l.reply, line); err != nil {
			return err
		}
		if err := visit(strings.TrimSuffix(string(line), "\n")); err != nil {
			return err
		}
	}
}
