package release

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/gate"
	"github.com/slipway/slipway/releaser/internal/publish/record"
)

func (r *run) gate(ctx context.Context, t *flow.Task, c *candidate, built *artifacts) (record.Gate, error) {
	subject := gate.Candidate{Config: r.cfg, Vars: built.Vars, Source: built.source.dir, Dist: r.Dist}
	for _, m := range built.Images {
		names := slices.Compact(slices.Sorted(slices.Values(append([]string{m.PullAs}, m.Repositories...))))
		subject.Images = append(subject.Images, gate.Image{Name: m.Name, Repositories: names, Tag: m.Tag, Index: m.Index})
	}
	for _, packaged := range built.Charts {
		if packaged.Umbrella {
			continue
		}
		pkg := packaged.Package
		subject.Packages = append(subject.Packages,
			gate.Package{Name: pkg.Name, ReleaseName: pkg.ReleaseName, Namespace: pkg.Namespace, Archive: packaged.Path, Needs: pkg.Needs})
	}
	report, err := gate.Gate{Env: r.Env, Skip: c.skip, Log: t.Log, Output: r.Output}.Run(ctx, subject)
	if err != nil {
		return record.Gate{}, err
	}
	tested := record.Gate{Cluster: report.Cluster, NodeImage: report.NodeImage, Kubernetes: report.Kubernetes}
	for _, check := range report.Checks {
		tested.Checks = append(tested.Checks, record.Check{Name: check.Name, Result: string(check.Result), Reason: check.Reason, Tries: check.Tries})
		t.Did("%s %s", check.Name, check.Result)
	}
	if len(report.Checks) == 0 {
		t.Did("nothing to test")
	}
	return tested, built.unchanged()
}

// unchanged makes sure that what the suites leave in dist/ is what they were given.
func (a *artifacts) unchanged() error {
	for _, asset := range a.Assets {
		if digest, err := fileDigest(asset.Path); err != nil || digest != "sha256:"+asset.SHA256 {
			return fault.Refused("the gate changed or removed %s\nHave the suite work on a copy.", asset.Path)
		}
	}
	return nil
}

func fileDigest(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return fmt.Sprintf("sha256:%x", hash.Sum(nil)), err
}
