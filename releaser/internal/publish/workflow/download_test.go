//go:build e2e

package workflow

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/version"
	"github.com/slipway/slipway/tools/testbed"
)

func TestTheActionDownloadsOnlyItsOwnSignedRelease(t *testing.T) {
	const archiveName, released = "slipway-v1.2.0-linux-amd64.tar.gz", "the released program"
	newKey := func() crypto.Signer {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(t, err)
		return key
	}
	pack := func(program string) string {
		dir := gittest.At(t, t.TempDir())
		dir.Write(map[string]string{"slipway": program, "LICENSE": ""})
		return testbed.Run(t, "tar", "-czf-", "-C", dir.Dir, "LICENSE", "slipway")
	}
	key, archive := newKey(), pack(released)
	assets := func(signer crypto.Signer, tag, served string) map[string]string {
		rec := record.Record{Tag: tag, Version: version.MustParse("1.2.0"), Commit: someCommit, Assets: []record.Asset{{Name: archiveName, Digest: record.Digest([]byte(archive))}}}
		sealed, err := rec.Sign(signer)
		must(t, err)
		signature, err := envelope.Sign(signer, sealed)
		must(t, err)
		return map[string]string{"release.json": string(sealed), "release.json.sig": base64.StdEncoding.EncodeToString(signature), archiveName: served}
	}
	good := assets(key, "v1.2.0", archive)
	source := gittest.At(t, t.TempDir())
	scripts := filepath.Join(source.Dir, ".github/actions/release")
	must(t, os.CopyFS(scripts, os.DirFS(filepath.Join(root, ".github/actions/release"))))
	public, err := envelope.MarshalKey(key.Public())
	must(t, err)
	source.Write(map[string]string{
		".github/actions/release/release.pub": string(public),
		"CHANGES.md":                          "# Changes\n\n## Unreleased\n\n## v1.2.0 - 2026-01-02\n\n## v1.1.0\n",
	})

	for name, c := range map[string]struct {
		ref           string
		assets        map[string]string
		program, says string
	}{
		"its commit":         {someCommit, good, released, "matches its signed record"},
		"its tag":            {"v1.2.0", good, released, "matches its signed record"},
		"a later commit":     {strings.Repeat("1", 40), good, "", ""},
		"a branch":           {"main", good, "", ""},
		"an altered archive": {someCommit, assets(key, "v1.2.0", pack("another program")), "", "does not match the signed record"},
		"another key":        {someCommit, assets(newKey(), "v1.2.0", archive), "", "is not signed by the action's key"},
		"an older record":    {"v1.2.0", assets(key, "v1.1.0", archive), "", ""},
		"no release":         {someCommit, nil, "", "could not be downloaded"},
	} {
		t.Run(name, func(t *testing.T) {
			served, temp := gittest.At(t, t.TempDir()), t.TempDir()
			served.Write(c.assets)
			server := httptest.NewServer(http.StripPrefix("/acme/slipway/releases/download/v1.2.0", http.FileServer(http.Dir(served.Dir))))
			defer server.Close()
			decide := testbed.Command(t, "bash", filepath.Join(scripts, "source.sh"))
			decide.Env = append(gittest.Env(t), "GITHUB_ACTION_PATH="+scripts, "GITHUB_SERVER_URL="+server.URL, "GITHUB_OUTPUT="+filepath.Join(temp, "output"),
				"RUNNER_TEMP="+temp, "RUNNER_OS=Linux", "RUNNER_ARCH=X64", "ACTION_REF="+c.ref, "ACTION_REPOSITORY=acme/slipway",
				"INPUT_CACHE=false", "INPUT_SHARE=false", "INPUT_INSTALL_ONLY=true", "INPUT_PROGRAM=", "INPUT_PROGRAM_FOLDER=")
			contains(t, testbed.Output(t, decide), c.says)

			program, err := os.ReadFile(filepath.Join(temp, "slipway-program", "slipway"))
			if string(program) != c.program || err != nil && !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("the program is %q (%v), want %q", program, err, c.program)
			}
			if c.program == "" {
				contains(t, read(t, temp, "output"), "from=source")
			}
		})
	}
}
