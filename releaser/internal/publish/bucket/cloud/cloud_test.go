package cloud

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/bucket"
)

// toServer takes every request to one server.
type toServer struct{ host string }

func (s toServer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Scheme, r.URL.Host = "http", s.host
	return http.DefaultTransport.RoundTrip(r)
}

// silentLogins points every source of credentials at a server that calls asked and never answers.
// The drivers that it returns reach a bucket in which only index.yaml is public.
func silentLogins(t *testing.T, withFile bool, asked func()) *Drivers {
	over := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/index.yaml"):
			w.Header().Set("ETag", `"1"`)
			w.Header().Set("X-Goog-Generation", "1")
			fmt.Fprint(w, "public")
			return
		case !strings.HasSuffix(r.URL.Path, "/private"):
			asked()
			<-over
		}
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(func() { close(over); server.Close() })
	home, host := t.TempDir(), server.Listener.Addr().String()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{"HOME": home, "STORAGE_EMULATOR_HOST": "", "GOOGLE_APPLICATION_CREDENTIALS": "",
		"AWS_CONFIG_FILE": filepath.Join(home, "none"), "AWS_SHARED_CREDENTIALS_FILE": filepath.Join(home, "none"),
		"GCE_METADATA_HOST": host, "AWS_EC2_METADATA_SERVICE_ENDPOINT": server.URL} {
		t.Setenv(name, value)
	}
	if withFile {
		file := filepath.Join(home, "google.json")
		login := fmt.Sprintf(`{"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c", "token_uri": %q}`, server.URL+"/token")
		if err := os.WriteFile(file, []byte(login), 0o600); err != nil {
			t.Fatal(err)
		}
		t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
	}
	return &Drivers{HTTP: httpx.Options{Base: toServer{host}}}
}

func TestSearchForCredentialsThatGetsNoAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		address  string
		withFile bool
	}{
		"the metadata server of AWS": {"s3://acme?region=eu-west-1", false},
		"Google's token service":     {"gs://acme", true},
	} {
		t.Run(name+" is given up", func(t *testing.T) {
			drivers := silentLogins(t, c.withFile, func() {})
			drivers.LoginTimeout = 50 * time.Millisecond
			store := drivers.Open(c.address, "")
			if object, err := store.Read(t.Context(), "index.yaml", 100); err != nil || string(object.Data) != "public" {
				t.Errorf("got %q, %v, want the public object", object.Data, err)
			}
			if _, err := store.Read(t.Context(), "private", 100); !errors.Is(err, bucket.ErrDenied) || !strings.Contains(err.Error(), "had no answer") {
				t.Errorf("got %v, want a refusal that names the search", err)
			}
		})
		t.Run(name+" is interrupted", func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if _, err := silentLogins(t, c.withFile, cancel).Open(c.address, "").Read(ctx, "index.yaml", 100); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v, want the interruption", err)
			}
		})
	}
}
