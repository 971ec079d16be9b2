package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// A sample is what one run cost.
type sample struct {
	start     time.Time
	wall, cpu time.Duration
	memory    int64 // the most that one of the commands held itself, without its children
	bytes     int64 // on the loopback interface, both ways
	requests  []request
	output    []byte
	err       error
}

func (s sample) failedWith(text string) bool {
	return s.err != nil && strings.Contains(s.err.Error(), text)
}

// measure runs the commands in turn, up to the first that fails.
func (s *site) measure(commands [][]string, env ...string) sample {
	s.takeRequests(s.delay)
	before := s.loopbackBytes()
	measured := sample{start: time.Now()}
	for _, args := range commands {
		if measured.err = measured.run(s.command(args, env...)); measured.err != nil {
			break
		}
	}
	measured.wall = time.Since(measured.start)
	measured.requests, measured.bytes = s.takeRequests(0), s.loopbackBytes()-before
	return measured
}

// run adds a command's costs to the sample. The kernel's own account of memory
// would mix in the children, which are Go's linker on every side.
func (s *sample) run(cmd *exec.Cmd) error {
	output := timedLines{since: s.start}
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return err
	}
	status, done := fmt.Sprintf("/proc/%d/status", cmd.Process.Pid), make(chan error)
	go func() { done <- cmd.Wait() }()
	for tick := time.Tick(10 * time.Millisecond); ; {
		select {
		case <-tick:
			// This is the peak so far. It is absent once the process has ended.
			kB, _ := strconv.ParseInt(strings.TrimSuffix(procField(status, "VmHWM"), " kB"), 10, 64)
			s.memory = max(s.memory, kB<<10)
		case err := <-done:
			s.output = append(s.output, output.text...)
			s.cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			if err != nil {
				return fmt.Errorf("%s: %w\n%s", cmd, err, output.text)
			}
			return nil
		}
	}
}

// timedLines starts each line with the seconds at which it was written.
type timedLines struct {
	since time.Time
	text  []byte
}

func (l *timedLines) Write(data []byte) (int, error) {
	for line := range bytes.Lines(data) {
		if len(l.text) == 0 || l.text[len(l.text)-1] == '\n' {
			l.text = fmt.Appendf(l.text, "%7.3f ", time.Since(l.since).Seconds())
		}
		l.text = append(l.text, line...)
	}
	return len(data), nil
}

func (s *site) loopbackBytes() int64 {
	received, _, _ := strings.Cut(procField("/proc/net/dev", "lo"), " ")
	count, err := strconv.ParseInt(received, 10, 64)
	must(s.t, err)
	return count
}

func loadAverage() string {
	text, _ := os.ReadFile("/proc/loadavg") // it is only shown
	lastMinute, _, _ := strings.Cut(string(text), " ")
	return lastMinute
}

// procField returns the value of a "name: value" line, or "".
func procField(file, name string) string {
	text, _ := os.ReadFile(file)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
