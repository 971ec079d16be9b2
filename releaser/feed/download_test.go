package feed_test

import (
	"errors"
	"os"
	"testing"

	"github.com/slipway/slipway/releaser/feed"
)

func TestDownloadsOfAStoredFeed(t *testing.T) {
	data, readErr := os.ReadFile("../../testdata/formats/feed-downloads-1/feed.json")
	f, err := feed.ParseUnverified(data)
	if err := errors.Join(readErr, err); err != nil {
		t.Fatal(err)
	}
	r := f.Channels["stable"].Find("v1.0.0")
	if len(r.Downloads) != 1 || r.Downloads[0].Platform != "linux/amd64/v1" || r.Downloads[0].Path("gull") != "gull-1.0.0/gull" || r.Checksums == "" {
		t.Errorf("got %+v", r)
	}
}
