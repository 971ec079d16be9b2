// Package feedserver hosts feeds and version files, and mirrors them for a closed network.
//
// It keeps nothing about who asks. Its log has counts by status and by the name
// of a file that exists: no address, header, or other text that a client chose.
package feedserver

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"maps"
	"net"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// ShutdownGrace is how long the requests under way may take once the server is told to stop.
const ShutdownGrace = 20 * time.Second

// A Server serves the files of a folder as they are at each request.
type Server struct {
	Dir string
	// TLS, if set, has the server speak HTTPS.
	TLS *tls.Config
	// Log hears the counts every LogInterval, if there are any, and at the end.
	Log         func(line string)
	LogInterval time.Duration

	mu     sync.Mutex
	counts map[string]int
}

// Serve answers on listener until ctx ends, and then finishes the requests under way.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: s, MaxHeaderBytes: 16 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: 5 * time.Minute, IdleTimeout: time.Minute,
		ErrorLog: log.New(connectionErrors{s}, "", 0),
	}
	if s.TLS != nil {
		listener = tls.NewListener(listener, s.TLS)
	}
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	defer s.logCounts()
	for tick := time.Tick(s.LogInterval); ; {
		select {
		case <-tick:
			s.logCounts()
		case err := <-ended:
			return err
		case <-ctx.Done():
			grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), ShutdownGrace)
			err := server.Shutdown(grace)
			cancel()
			if errors.Is(err, context.DeadlineExceeded) {
				s.Log(fmt.Sprintf("closing the connections that are still open after %s", ShutdownGrace))
				return server.Close()
			}
			return err
		}
	}
}

// connectionErrors counts what net/http would log, since its lines name the client.
type connectionErrors struct{ *Server }

func (c connectionErrors) Write(line []byte) (int, error) {
	c.count("failed connections")
	return len(line), nil
}

func (s *Server) count(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counts == nil {
		s.counts = map[string]int{}
	}
	s.counts[what]++
}

func (s *Server) logCounts() {
	s.mu.Lock()
	counts := s.counts
	s.counts = nil
	s.mu.Unlock()
	var parts []string
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s: %d", what, counts[what]))
	}
	if parts != nil {
		s.Log("requests: " + strings.Join(parts, ", "))
	}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	refuse := func(status int) {
		s.count(fmt.Sprint(status))
		http.Error(w, http.StatusText(status), status)
	}
	name := strings.TrimPrefix(r.URL.Path, "/")
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		refuse(http.StatusMethodNotAllowed)
		return
	case name == "healthz":
		fmt.Fprintln(w, "ok")
		return
	}
	file, err := s.open(name)
	if err != nil {
		refuse(http.StatusNotFound)
		return
	}
	defer file.Close()
	// The tag is of the content, so that replicas agree on it.
	sum := sha256.New()
	if _, err := io.Copy(sum, file); err != nil {
		refuse(http.StatusInternalServerError)
		return
	}
	header := w.Header()
	header.Set("ETag", fmt.Sprintf(`"%x"`, sum.Sum(nil)))
	header.Set("Content-Type", contentType(name))
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Content-Type-Options", "nosniff")
	reply := &statusWriter{ResponseWriter: w, status: http.StatusOK}
	http.ServeContent(reply, r, "", time.Time{}, file)
	s.count(fmt.Sprint(reply.status, " ", name))
}

// open allows only what a release publishes, since the folder may be a checkout with a key in it.
func (s *Server) open(name string) (*os.File, error) {
	if !fs.ValidPath(name) || contentType(name) == "" || strings.Contains("/"+name, "/.") || strings.Contains(name, `\`) {
		return nil, fs.ErrNotExist
	}
	root, err := os.OpenRoot(s.Dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if info, err := root.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil, fs.ErrNotExist
	}
	return root.Open(name)
}

func contentType(name string) string {
	switch path.Ext(name) {
	case ".json":
		return "application/json"
	case ".yaml":
		return "application/yaml"
	case ".tgz":
		return "application/gzip"
	case ".txt", ".pub", ".prov", ".sig":
		return "text/plain; charset=utf-8"
	}
	return ""
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}
