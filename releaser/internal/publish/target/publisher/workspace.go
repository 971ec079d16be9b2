package publisher

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/record"
)

// A workspace is what a publisher's commands get. Each publisher has its own, so none can change another's files.
type workspace struct {
	dir  string
	env  []string
	vars config.Vars
}

// inherited matches the variables that describe the machine. Any other may be somebody's credential.
var inherited = regexp.MustCompile(`(?i)^(PATH|TZ|LANG|LC_\w+|USER|LOGNAME|CI|(HTTPS?|NO)_PROXY|SSL_CERT_(FILE|DIR)|PATHEXT|SYSTEMROOT|COMSPEC)=`)

// newWorkspace fills the empty folder root.
func (j *job) newWorkspace(ctx context.Context, root string) (*workspace, error) {
	source, home, temp, assets := filepath.Join(root, "source"), filepath.Join(root, "home"), filepath.Join(root, "tmp"), filepath.Join(root, "assets")
	w, rec, recordFile := &workspace{dir: filepath.Join(source, j.publisher.Dir)}, j.in.Seal.Record, filepath.Join(root, "record.json")
	sealed, err := envelope.Parse(record.PayloadType, j.in.Seal.Envelope)
	if err != nil {
		return nil, err
	}
	err = errors.Join(os.Mkdir(home, 0o700), os.Mkdir(temp, 0o700), os.Mkdir(assets, 0o755), os.WriteFile(recordFile, sealed.Payload, 0o644))
	if err == nil {
		err = j.exportAndCheck(ctx, source, j.publisher)
	}
	if err == nil {
		err = j.step.Retry().Do(ctx, func() error { return j.fetchAssets(ctx, assets) })
	}
	if err == nil {
		w.vars, err = j.Vars(ctx, rec)
	}
	if err != nil {
		return nil, err
	}
	w.vars.Images = map[string]config.ImageRef{}
	for _, image := range rec.Images {
		w.vars.Images[image.Name] = config.ImageRef{Repository: image.PullAs, Tag: image.Tag, Digest: image.Digest}
	}
	own, err := w.vars.ExpandPairs(j.publisher.Env)
	machine := slices.DeleteFunc(slices.Clone(j.Env), func(pair string) bool { return !inherited.MatchString(pair) })
	w.env = slices.Concat(machine, []string{
		"PWD=" + w.dir, "HOME=" + home, "USERPROFILE=" + home, "TMPDIR=" + temp, "TEMP=" + temp,
		"SLIPWAY_RECORD=" + recordFile, "SLIPWAY_ASSETS=" + assets,
	}, j.releaseVariables(), own)
	for _, name := range j.publisher.Secrets {
		w.env = append(w.env, name+"="+j.Secret(name))
	}
	return w, err
}

func (j *job) releaseVariables() []string {
	rec, number := j.in.Seal.Record, j.in.Tag.Version
	if number.IsChart() {
		number = number.Chart()
	}
	return []string{
		"SLIPWAY_TAG=" + rec.Tag, "SLIPWAY_VERSION=" + number.String(), "SLIPWAY_CHANNEL=" + rec.Channel, "SLIPWAY_COMMIT=" + rec.Commit,
		"SLIPWAY_PRERELEASE=" + strconv.FormatBool(config.IsPrerelease(rec.Version)),
		"SLIPWAY_CHART_RELEASE=" + strconv.FormatBool(rec.Version.IsChart()),
		"SLIPWAY_IS_HEAD=" + strconv.FormatBool(j.head == rec.Tag), "SLIPWAY_HEAD_TAG=" + j.head,
		"SLIPWAY_WITHDRAWN=" + strconv.FormatBool(j.withdrawal != nil), "SLIPWAY_REASON=" + cmp.Or(j.withdrawal, &feed.Withdrawal{}).Reason,
	}
}

// fetchAssets writes the assets that the publisher wants: this run's build if it has one, or else the published files.
func (j *job) fetchAssets(ctx context.Context, dir string) error {
	for name, data := range j.in.Seal.Files() {
		if j.publisher.WantsAsset(name) {
			if err := writeAsset(dir, name, record.Digest(data), func(w io.Writer) error { _, err := w.Write(data); return err }); err != nil {
				return err
			}
		}
	}
	var published []github.Asset
	download := func(name string, w io.Writer) (err error) {
		if published == nil {
			if published, err = j.publishedAssets(ctx); err != nil {
				return err
			}
		}
		i := slices.IndexFunc(published, func(a github.Asset) bool { return a.Name == name && a.Uploaded })
		if i < 0 {
			return fmt.Errorf("the GitHub release lacks %s\n`slipway verify %s` says what is missing.", name, j.in.Tag.Name)
		}
		return j.API.Download(ctx, j.Repository, published[i], w)
	}
	for _, asset := range j.in.Seal.Assets {
		if !j.publisher.WantsAsset(asset.Name) {
			continue
		}
		err := writeAsset(dir, asset.Name, asset.Digest, func(w io.Writer) error {
			if built, err := os.Open(j.in.Artifacts.BuiltAsset(asset.Name, asset.Digest)); err == nil {
				defer built.Close()
				_, err = io.Copy(w, built)
				return err
			}
			return download(asset.Name, w)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *job) publishedAssets(ctx context.Context) ([]github.Asset, error) {
	release, found, err := j.API.ReleaseByTag(ctx, j.Repository, j.in.Tag.Name)
	if err != nil || !found {
		return nil, err
	}
	return j.API.Assets(ctx, j.Repository, release.ID)
}

// writeAsset refuses content that does not have the record's digest.
func writeAsset(dir, name, digest string, fill func(io.Writer) error) error {
	file, err := os.Create(filepath.Join(dir, filepath.Base(name)))
	if err != nil {
		return err
	}
	sum := sha256.New()
	if err := errors.Join(fill(io.MultiWriter(file, sum)), file.Close()); err != nil {
		return err
	}
	if got := fmt.Sprintf("%x", sum.Sum(nil)); got != strings.TrimPrefix(digest, "sha256:") {
		return fault.Refused("the asset %s is sha256:%s, but the record says %s\nFind out who changed it. No publisher gets it.", name, got, digest)
	}
	return nil
}
