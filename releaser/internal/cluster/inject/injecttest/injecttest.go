// Package injecttest lets a test's API server, which has no nodes, call an injector on loopback.
package injecttest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Host is the name for the injector's certificate.
const Host = "localhost"

var service = regexp.MustCompile(`service: \{.*, path: (/\w+)\}`)

// Chart copies the injector's chart from dir, with URLs at address in the place of its Service. It returns the copy.
func Chart(t testing.TB, dir, address string) string {
	t.Helper()
	copied := t.TempDir()
	file := filepath.Join(copied, "templates", "webhooks.yaml")
	must(t, os.CopyFS(copied, os.DirFS(dir)))
	text, err := os.ReadFile(file)
	must(t, err)
	must(t, os.WriteFile(file, service.ReplaceAll(text, []byte("url: https://"+strings.Replace(address, "127.0.0.1", Host, 1)+"$1")), 0o600))
	return copied
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
