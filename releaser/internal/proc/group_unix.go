//go:build unix

package proc

import (
	"os/exec"
	"syscall"
)

// stopAsGroup gives cmd a session of its own. Cancelling then reaches its
// children too, and a prompt for a password fails instead of hanging.
func stopAsGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
}
