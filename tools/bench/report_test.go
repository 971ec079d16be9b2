package bench

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestReport(t *testing.T) {
	rowOf := func(name string, seconds ...time.Duration) *row {
		r := &row{name: name}
		for _, s := range seconds {
			r.add(sample{wall: s * time.Second, cpu: 2 * s * time.Second, memory: 200e6})
		}
		return r
	}
	ours, theirs := rowOf("Ours", 9, 1, 2), rowOf("Theirs", 10, 6)
	var got strings.Builder

	report{[]*row{ours, theirs}, []target{ratioTarget("CPU", cpuTime, ours, theirs, 0.25), memoryTarget(ours)}}.write(&got)

	want := `| | Runs | Wall, s | CPU, s | Memory, MB | Requests | Traffic, MB |
|---|--:|--:|--:|--:|--:|--:|
| Ours | 3 | 2.00 (1.0-9.0) | 4.00 (2.0-18.0) | 200 | 0 | 0.0 |
| Theirs | 2 | 8.00 (6.0-10.0) | 16.00 (12.0-20.0) | 200 | 0 | 0.0 |
| First row ÷ second | | 0.25 | 0.25 | 1.00 | | |

- CPU, against "Theirs": 0.250. The target of at most 0.250 is met.
- Peak memory: 200 MB. The target of at most 150 MB is **missed**.
`
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}
