package testbed

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
)

// A Registry is a distribution registry on loopback, without TLS.
type Registry struct {
	// Host is 127.0.0.1:PORT, the first part of its repositories' names.
	Host string
	// User and Password are empty unless the registry is private.
	User, Password string
	// DockerConfig is a folder for DOCKER_CONFIG that holds this registry's login, if any.
	DockerConfig string
}

// StartRegistry starts a registry that anyone may read and write.
func StartRegistry(t testing.TB) *Registry {
	t.Helper()
	r := &Registry{DockerConfig: t.TempDir()}
	r.serve(t, "")
	must(t, os.WriteFile(filepath.Join(r.DockerConfig, "config.json"), []byte("{}"), 0o600)) // podman wants the file
	return r
}

// StartPrivateRegistry starts a registry that asks for a login on every request.
func StartPrivateRegistry(t testing.TB) *Registry {
	t.Helper()
	r := &Registry{User: "releaser", Password: rand.Text(), DockerConfig: t.TempDir()}
	hash, err := bcrypt.GenerateFromPassword([]byte(r.Password), bcrypt.MinCost)
	must(t, err)
	htpasswd := filepath.Join(t.TempDir(), "htpasswd")
	must(t, os.WriteFile(htpasswd, fmt.Appendf(nil, "%s:%s\n", r.User, hash), 0o600))
	r.serve(t, fmt.Sprintf("auth: {htpasswd: {realm: testbed, path: %q}}", htpasswd))
	login := base64.StdEncoding.EncodeToString([]byte(r.User + ":" + r.Password))
	must(t, os.WriteFile(filepath.Join(r.DockerConfig, "config.json"), fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, r.Host, login), 0o600))
	return r
}

const registryConfig = `version: 0.1
log: {level: warn, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: %q}, delete: {enabled: true}}
http: {addr: %q, secret: testbed}
%s
`

func (r *Registry) serve(t testing.TB, auth string) {
	t.Helper()
	r.Host = Address(t)

	dir := t.TempDir()
	config := filepath.Join(dir, "config.yml")
	must(t, os.WriteFile(config, fmt.Appendf(nil, registryConfig, filepath.Join(dir, "data"), r.Host, auth), 0o600))
	var log bytes.Buffer
	cmd := Command(t, "docker-registry", "serve", config)
	cmd.Stdout, cmd.Stderr = &log, &log
	must(t, cmd.Start())
	stopped := make(chan struct{})
	go func() {
		_ = cmd.Wait() // it ends by being killed
		close(stopped)
	}()
	t.Cleanup(func() { <-stopped })

	for deadline := time.After(time.Minute); ; {
		if conn, err := net.Dial("tcp", r.Host); err == nil {
			conn.Close()
			return
		}
		select {
		case <-stopped:
			t.Fatalf("the registry stopped while starting:\n%s", &log)
		case <-deadline:
			t.Fatal("the registry did not start")
		case <-time.After(20 * time.Millisecond):
		}
	}
}
