package cli

import (
	"context"
	"crypto"
	"io"
	"os"
	"sync"
	"time"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/secret"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// keyServices opens each key in a service once, and remembers a failure too: its tries take a minute.
type keyServices struct {
	ctx context.Context // the command's

	mu     sync.Mutex
	opened map[string]func() (crypto.Signer, error)
	// flush is nil until a plugin is used. It prints what plugins have written to standard error.
	flush func()
}

// key opens the private key that a reference of the configuration names.
func (a *app) key(root, reference string) (crypto.Signer, error) {
	scheme := config.KeyService(reference)
	if scheme == "" {
		return a.env.key(root, reference)
	}
	s := a.services
	s.mu.Lock()
	open := s.opened[reference]
	if open == nil {
		open = sync.OnceValues(func() (crypto.Signer, error) { return a.openServiceKey(reference) })
		s.opened[reference] = open
	}
	if s.flush == nil && config.IsPlugin(scheme) {
		s.flush = a.maskStandardError()
	}
	s.mu.Unlock()
	return open()
}

func (a *app) openServiceKey(reference string) (crypto.Signer, error) {
	policy := retry.Default()
	policy.Notify = func(err error, _ time.Duration) {
		a.progress.output(reference + ": " + textfile.FirstLine(err.Error()) + "; trying again")
	}
	key, err := sign.KMS{Retry: policy}.Open(a.services.ctx, reference)
	if err == nil {
		a.env.mu.Lock()
		defer a.env.mu.Unlock()
		a.env.keys[reference] = key
	}
	return key, err
}

// maskStandardError passes what is written to os.Stderr through the masks, since sigstore hands that file to plugins.
func (a *app) maskStandardError() (flush func()) {
	reader, writer, err := os.Pipe()
	if err != nil { // no plugin could be started either
		return nil
	}
	original, lines, done := os.Stderr, &secret.Lines{Secrets: &a.env.secrets, Emit: a.progress.output}, make(chan struct{})
	os.Stderr = writer
	go func() {
		defer close(done)
		_, _ = io.Copy(lines, reader)
		lines.Flush()
	}()
	return func() {
		os.Stderr = original
		writer.Close()
		select {
		case <-done:
		case <-time.After(time.Second): // a plugin has left an agent running
		}
	}
}

func (s *keyServices) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flush != nil {
		s.flush()
	}
}
