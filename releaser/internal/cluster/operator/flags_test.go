package operator

import (
	"errors"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
)

func TestBadSettings(t *testing.T) {
	t.Setenv("POD_NAMESPACE", "slipway")
	t.Chdir(t.TempDir())
	for args, want := range map[string]string{
		"--fast":                     "unknown flag",
		"run":                        `"run" is not a flag`,
		"--controllers=installs":     "Choose among these: installation, fleet, versioncheck",
		"--controllers=":             "Choose among these",
		"--controllers=fleet":        "Add installation",
		"--max-operations=0":         "from 1 to 50",
		"--lease-duration=10ms":      "below a second",
		"--allowed-feed=acme.test/a": "is not a URL",
		"--allowed-keys=absent.pem":  "--allowed-keys: open absent.pem",
		"--ca-file=absent.pem":       "--ca-file: open absent.pem",
	} {
		s, err := parseSettings(strings.Fields(args))
		if err == nil {
			_, err = s.options(nil, nil)
		}
		if !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}

	t.Setenv("POD_NAMESPACE", "")
	if _, err := parseSettings(nil); err == nil || !strings.Contains(err.Error(), "POD_NAMESPACE is not set") {
		t.Errorf("with no namespace: %v", err)
	}
	if _, err := parseSettings([]string{"--version"}); err != nil {
		t.Errorf("--version with no namespace: %v", err)
	}
}

func TestRestrictionsReachTheControllers(t *testing.T) {
	t.Setenv("POD_NAMESPACE", "slipway")
	s, err := parseSettings([]string{
		"--allowed-feed=https://acme.test/a,b", "--allowed-keys=../../../../testdata/formats/feed-1/cosign.pub", "--allow-kubeconfig-files",
	})
	if err != nil {
		t.Fatal(err)
	}
	o, err := s.options(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	if len(o.Feeds.Allowed) != 1 || len(o.Feeds.AllowedKeys) != 1 || o.Clusters.AllowExec || !o.Clusters.AllowFiles || o.Feeds.Secrets.Namespace != "slipway" {
		t.Errorf("got %+v and %+v", o.Feeds, o.Clusters)
	}
}
