package sandbox

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A store is a directory of bodies, each named by its SHA-256.
type store string

func (s store) path(digest string) string {
	return filepath.Join(string(s), strings.TrimPrefix(digest, "sha256:"))
}

func (s store) put(r io.Reader) (digest string, size int64, err error) {
	f, err := os.CreateTemp(string(s), "incoming-")
	if err != nil {
		return "", 0, err
	}
	defer os.Remove(f.Name())
	sum := sha256.New()
	size, err = io.Copy(io.MultiWriter(f, sum), r)
	if err = errors.Join(err, f.Close()); err != nil {
		return "", 0, err
	}
	digest = fmt.Sprintf("sha256:%x", sum.Sum(nil))
	return digest, size, os.Rename(f.Name(), s.path(digest))
}

func (s store) read(digest string) ([]byte, error) { return os.ReadFile(s.path(digest)) }

func (s store) serve(w http.ResponseWriter, r *http.Request, digest, mediaType string) {
	f, err := os.Open(s.path(digest))
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer f.Close()
	w.Header().Set("Content-Type", mediaType)
	http.ServeContent(w, r, "", time.Time{}, f)
}

const octetStream = "application/octet-stream"

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}
