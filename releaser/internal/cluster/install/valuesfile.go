package install

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"helm.sh/helm/v3/pkg/chartutil"
	kyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/slipway/slipway/releaser/internal/cluster/values"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// readValues merges the documents of a values file, as Helm 4 does. Helm 3's
// reader alone would drop all but the first without a word.
func readValues(data []byte) (map[string]any, error) {
	merged := map[string]any{}
	documents := kyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(bytes.TrimPrefix(data, []byte(textfile.BOM)))))
	for n := 1; ; n++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return merged, nil
		}
		var layer map[string]any
		if err == nil {
			layer, err = chartutil.ReadValues(document)
		}
		if err == nil {
			err = checkKeys(layer)
		}
		if err != nil && n > 1 {
			return nil, fmt.Errorf("document %d: %w", n, err)
		} else if err != nil {
			return nil, err
		}
		merged = values.Merge(merged, layer)
	}
}

// checkKeys refuses a key that is indented with no-break spaces. YAML takes them for
// part of its name, and the key above it for a null, which deletes the chart's defaults.
func checkKeys(value any) error {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			if strings.HasPrefix(key, textfile.NoBreakSpace) {
				return errors.New("a key starts with a no-break space")
			}
			if err := checkKeys(inner); err != nil {
				return err
			}
		}
	case []any:
		for _, inner := range value {
			if err := checkKeys(inner); err != nil {
				return err
			}
		}
	}
	return nil
}
