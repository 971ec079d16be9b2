package gate

import (
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
)

func TestJobs(t *testing.T) {
	cfg := &config.Config{
		Charts: config.Charts{Packages: []config.Package{{Name: "core"}}},
		Gate:   config.Gate{Cluster: config.ClusterKind, Suites: []config.Suite{{Name: "deep"}, {Name: "own", OwnCluster: true}}},
	}
	cluster := func(g Gate) bool { return needsCluster(cfg, g.skips(cfg, 1), 1) }
	equal(t, Jobs(cfg), []string{"install", "deep", "own"})
	equal(t, []bool{cluster(Gate{Job: "install"}), cluster(Gate{Job: "deep"}), cluster(Gate{Job: "own"})}, []bool{true, true, false})
	skip := map[string]string{"deep": "flaky"}
	equal(t, []bool{Gate{Job: "deep", Skip: skip}.Idle(cfg), Gate{Job: "own", Skip: skip}.Idle(cfg), Gate{Job: "install", Skip: skip}.Idle(cfg)}, []bool{true, false, false})
	fails(t, Gate{Job: "depe"}.Check(cfg), fault.ExitInvalid, `no suite "depe"`, "deep")
	fails(t, Gate{Job: "upgrade"}.Check(cfg), fault.ExitInvalid, "It is part of install")

	cfg.Gate.Cluster = config.ClusterExisting
	equal(t, Jobs(cfg), []string{"install", "own"})
	equal(t, Gate{Job: "install", Skip: map[string]string{"install": "outage"}}.Idle(cfg), false)

	equal(t, Jobs(&config.Config{}), []string{"install"})
}
