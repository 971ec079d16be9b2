package marker_test

import (
	"os"
	"testing"
	"time"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/marker"
)

// A marker that no longer opened would stop every rerun of its release.
func TestStoredMarkerOpens(t *testing.T) {
	repo := gittest.New(t)
	repo.Git("update-ref", "refs/slipway/other", string(repo.Commit("Something else", map[string]string{"README": "x"})))
	if err := os.CopyFS(repo.Dir, os.DirFS("../../../../testdata/formats/marker-1")); err != nil {
		t.Fatal(err)
	}
	repo.Git("update-ref", "refs/slipway/sample", string(repo.Commit("Mark", nil)))
	store := marker.Store{Scratch: gittest.NewScratch(t, nil), Remote: repo.Remote()}
	want := marker.Note{Tag: "v1.1.0", State: marker.Sent, Time: time.Date(2025, 5, 14, 13, 0, 0, 0, time.UTC), Claim: "KXQ5DPJ2W7BNM4TYRZC6HVA3LE"}
	if m, err := store.Read(t.Context(), "refs/slipway/sample"); err != nil || m.Note != want {
		t.Errorf("got %+v, %v", m, err)
	}
	if _, err := store.Read(t.Context(), "refs/slipway/other"); fault.ExitStatus(err) != fault.ExitRefused {
		t.Errorf("a ref with no marker gives: %v", err)
	}
}
