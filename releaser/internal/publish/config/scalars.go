package config

import (
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Values are Helm values, which have no schema.
type Values map[string]any

// A Scalar is one value to write into a chart.
type Scalar struct {
	Text Template
	// Literal says that Text is a number, a boolean or null, to be written
	// unquoted and as it was spelled. Otherwise it expands to a string.
	Literal bool
}

// UnmarshalYAML keeps the spelling of what YAML would turn into a number.
func (s *Scalar) UnmarshalYAML(node *yaml.Node) error {
	*s = Scalar{Text: Template(node.Value), Literal: !isText(node)}
	return nil
}

// isText reports whether a Helm value is a string. As a number, the version 1.10 would become 1.1.
func isText(node *yaml.Node) bool {
	tag := node.ShortTag()
	return tag == "!!str" || tag == "!!timestamp" || tag == "!!float" && strings.HasSuffix(node.Value, "0")
}

// A Platform is os/arch or os/arch/variant, such as linux/arm/v7.
type Platform string

var platformSyntax = regexp.MustCompile(`^[a-z0-9]+/[a-z0-9]+(/v[0-9]+)?$`)

// UnmarshalYAML checks the form. The Go toolchain knows which pairs exist.
func (p *Platform) UnmarshalYAML(node *yaml.Node) (err error) {
	*p, err = ParsePlatform(node.Value)
	return err
}

// ParsePlatform checks a platform's syntax.
func ParsePlatform(text string) (Platform, error) {
	if !platformSyntax.MatchString(text) {
		return "", fmt.Errorf("%q is not a platform\nWrite os/arch, such as linux/amd64 or linux/arm/v7.", text)
	}
	return Platform(text), nil
}

// Split returns the platform's parts. The variant may be empty.
func (p Platform) Split() (os, arch, variant string) {
	os, rest, _ := strings.Cut(string(p), "/")
	arch, variant, _ = strings.Cut(rest, "/")
	return os, arch, variant
}

// A Duration is written as Go writes them, or in days: 90s, 10m, 30d.
type Duration time.Duration

// UnmarshalYAML accepts positive durations alone.
func (d *Duration) UnmarshalYAML(node *yaml.Node) error {
	parsed, err := time.ParseDuration(node.Value)
	if number, ok := strings.CutSuffix(node.Value, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		parsed = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || parsed <= 0 {
		return fmt.Errorf("%q is not a length of time\nWrite a number and a unit, such as 90s, 10m, 12h or 30d.", node.Value)
	}
	*d = Duration(parsed)
	return nil
}

// A FileMode is a set of permission bits. It is always read as octal.
type FileMode fs.FileMode

// UnmarshalYAML reads 755, 0755 and 0o755 alike.
func (m *FileMode) UnmarshalYAML(node *yaml.Node) error {
	bits, err := strconv.ParseUint(strings.TrimPrefix(node.Value, "0o"), 8, 9)
	if err != nil || bits == 0 {
		return fmt.Errorf("%q is not a file mode\nWrite it in octal, such as 0644 or 0755.", node.Value)
	}
	*m = FileMode(bits)
	return nil
}
