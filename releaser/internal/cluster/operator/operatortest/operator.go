// Package operatortest runs the real operator, as a process, against a real API
// server and a project that publishes on loopback. It needs the testbed.
//
// The process is the test's own binary, so a package that starts one needs
//
//	func TestMain(m *testing.M) { operatortest.Main(m) }
package operatortest

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/internal/cluster/operator"
	"github.com/slipway/slipway/tools/testbed"
)

// asOperator is set in the environment of a test binary that is to be the operator.
const asOperator = "SLIPWAY_TEST_OPERATOR"

// Main runs the tests, or the operator in a process that [Operator.Start] has made.
func Main(m *testing.M) {
	if os.Getenv(asOperator) != "" {
		os.Exit(operator.Main("test"))
	}
	os.Exit(m.Run())
}

// An Operator is a process that can be killed and started again. It ends with
// the test, and the end of its log is shown if the test has failed.
type Operator struct {
	// Args are its flags. The last of two wins.
	Args []string
	// MetricsAddress and ProbeAddress stay the same across restarts.
	MetricsAddress, ProbeAddress string

	t       testing.TB
	logFile string
	process *os.Process
	ended   chan struct{}
	exit    error
}

// StartOperator starts one with the rights that its chart grants, and with no
// leader election unless args ask for it. A Lease outlives it by 15 seconds.
func (c *Cluster) StartOperator(t testing.TB, args ...string) *Operator {
	t.Helper()
	o := &Operator{t: t, logFile: filepath.Join(t.TempDir(), "operator.log"), MetricsAddress: testbed.Address(t), ProbeAddress: testbed.Address(t)}
	o.Args = append([]string{
		"--kubeconfig=" + c.operatorKubeconfig(t), "--leader-elect=false", "--lease-duration=15s",
		"--metrics-address=" + o.MetricsAddress, "--probe-address=" + o.ProbeAddress,
	}, args...)
	t.Cleanup(func() {
		if o.Kill(); t.Failed() {
			log := o.Log()
			t.Logf("the end of the operator's log:\n%s", log[max(0, len(log)-8000):])
		}
	})
	o.Start()
	return o
}

// Start starts the process again after [Operator.Kill] or [Operator.Stop], and waits until it is ready.
func (o *Operator) Start() {
	o.t.Helper()
	program, err := os.Executable()
	check(o.t, err)
	log, err := os.OpenFile(o.logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(o.t, err)
	defer log.Close()
	cmd := exec.Command(program, o.Args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), asOperator+"=1", "POD_NAMESPACE="+Namespace), log, log
	check(o.t, cmd.Start())
	o.process, o.ended = cmd.Process, make(chan struct{})
	go func() {
		o.exit = cmd.Wait()
		close(o.ended)
	}()
	testbed.Until(o.t, "the operator is ready", func() bool {
		select {
		case <-o.ended:
			o.t.Fatalf("the operator has ended: %v", o.exit)
		default:
		}
		_, ok := get(o.t.Context(), o.ProbeAddress+"/readyz")
		return ok
	})
}

// Kill sends SIGKILL, and waits for the process to end.
func (o *Operator) Kill() { _ = o.signal(syscall.SIGKILL) }

// Stop sends SIGTERM, and returns how the process ended.
func (o *Operator) Stop() error { return o.signal(syscall.SIGTERM) }

func (o *Operator) signal(s os.Signal) error {
	if o.process == nil {
		return nil
	}
	_ = o.process.Signal(s) // it may have ended already
	<-o.ended
	return o.exit
}

// PID returns the ID of the last process.
func (o *Operator) PID() int { return o.process.Pid }

// Log returns the lines that hold all of parts, of all that its processes have written.
func (o *Operator) Log(parts ...string) string {
	data, _ := os.ReadFile(o.logFile)
	var log strings.Builder
lines:
	for line := range strings.Lines(string(data)) {
		for _, part := range parts {
			if !strings.Contains(line, part) {
				continue lines
			}
		}
		log.WriteString(line)
	}
	return log.String()
}

// Metrics returns what /metrics serves, or nothing if it does not answer.
func (o *Operator) Metrics() string {
	text, _ := get(o.t.Context(), o.MetricsAddress+"/metrics")
	return text
}

func get(ctx context.Context, address string) (body string, ok bool) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address, nil)
	if err != nil {
		return "", false
	}
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return "", false
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return string(data), err == nil && response.StatusCode == http.StatusOK
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
