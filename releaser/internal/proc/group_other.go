//go:build !unix

package proc

import "os/exec"

// stopAsGroup leaves cmd as it is: cancelling kills the program alone.
func stopAsGroup(*exec.Cmd) {}
