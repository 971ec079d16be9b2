package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// A Prometheus is a Prometheus server on loopback.
type Prometheus struct {
	Host string
	// Stop ends it before the test does.
	Stop func()
}

// StartPrometheus starts one that scrapes the HOST:PORT target. It answers a moment later.
func StartPrometheus(t testing.TB, target string, interval time.Duration) *Prometheus {
	t.Helper()
	host, dir := Address(t), t.TempDir()
	config := filepath.Join(dir, "config.yaml")
	must(t, os.WriteFile(config, fmt.Appendf(nil, "scrape_configs: [{job_name: testbed, scrape_interval: %s, static_configs: [{targets: [%q]}]}]", interval, target), 0o600))

	cmd := Command(t, "prometheus", "--config.file="+config, "--storage.tsdb.path="+dir, "--web.listen-address="+host)
	must(t, cmd.Start())
	stop := func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	t.Cleanup(stop)
	return &Prometheus{Host: host, Stop: stop}
}
