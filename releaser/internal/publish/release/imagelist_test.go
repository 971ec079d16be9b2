package release_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
)

func TestReleaseFromBeforeTheImageListIsRebuiltWithoutOne(t *testing.T) {
	l := newSmallLab(t, twoPlatforms+chartAlone)
	l.tag("v1.0.0")
	rec := *l.release("v1.0.0", untilSeal).Record
	draft := l.box.GitHub.Releases(repository)[0].ID
	image := rec.Images[0]
	list := string(must(l.box.GitHub.ReadAsset(repository, draft, build.ImageListName)))
	equal(t, "the image is listed", strings.Contains(list, image.PullAs+":"+image.Tag+"@"+image.Digest+"\n"), true)

	rec.Assets = slices.DeleteFunc(rec.Assets, func(a record.Asset) bool { return a.Name == build.ImageListName })
	var checksums []byte
	for _, a := range rec.Assets[1:] {
		checksums = fmt.Appendf(checksums, "%s  %s\n", strings.TrimPrefix(a.Digest, "sha256:"), a.Name)
	}
	signed := must(sign.Signer{Key: l.key}.Blob(t.Context(), checksums))
	rec.Assets[0] = record.Asset{Name: build.ChecksumsName, Kind: rec.Assets[0].Kind, Size: int64(len(checksums)), Digest: record.Digest(checksums),
		Signature: string(signed.Signature), Bundle: string(signed.Bundle)}
	l.reseal(&rec)
	ok(t, l.box.GitHub.DeleteRelease(repository, draft))

	l.release("v1.0.0")
	for _, asset := range l.box.GitHub.Releases(repository)[0].Assets {
		equal(t, asset.Name+" is the list", asset.Name == build.ImageListName, false)
	}
	must(l.verify("v1.0.0"))
	l.finished("v1.0.0")
}
