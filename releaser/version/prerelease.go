package version

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

var (
	preWord     = regexp.MustCompile(`^[A-Za-z]+$`)
	preSpelling = regexp.MustCompile(`^([A-Za-z]+)(?:([.-]?)([0-9]{1,18}))?$`)
)

// A spelling is a pre-release taken apart: rc, rc2, rc02, beta.0 or beta-1.
type spelling struct {
	word, separator string
	number          uint64
	width           int
}

func parseSpelling(pre string) (spelling, bool) {
	parts := preSpelling.FindStringSubmatch(pre)
	if parts == nil {
		return spelling{}, false
	}
	s := spelling{word: parts[1], separator: parts[2], number: 1}
	if n, err := strconv.ParseUint(parts[3], 10, 64); err == nil {
		s.number = n
	}
	if len(parts[3]) > 1 && parts[3][0] == '0' {
		s.width = len(parts[3])
	}
	return s, true
}

func (s spelling) String() string {
	return fmt.Sprintf("%s%s%0*d", s.word, s.separator, s.width, s.number)
}

// nextPrerelease returns the next pre-release of final that is named by word.
// All holds the channel's tags in order, and line those that are no strays.
func nextPrerelease(final Version, word string, all, line []entry) (Version, error) {
	next := firstSpelling(word, line)
	var highest entry
	for _, e := range all {
		if e.Version.final() != final {
			continue
		}
		highest = e
		if s, ok := parseSpelling(e.Version.pre); ok && s.word == word {
			next = s
			next.number++
		}
	}
	v := final
	v.pre = next.String()
	if highest.Name != "" && v.Compare(highest.Version) <= 0 {
		return Version{}, fmt.Errorf("%s would come before %s, which exists\nGo on with that kind of pre-release, or with a later one.", v, highest.Name)
	}
	return v, nil
}

// firstSpelling returns how the project would spell a version's first
// pre-release named by word: as it began its latest run of pre-releases.
func firstSpelling(word string, line []entry) spelling {
	first := spelling{separator: ".", number: 1}
	var latest Version
	for _, e := range slices.Backward(line) {
		s, ok := parseSpelling(e.Version.pre)
		if !ok {
			continue
		}
		if first.word != "" && (e.Version.final() != latest || s.word != first.word) {
			break
		}
		first, latest = s, e.Version.final()
	}
	first.word, first.number = word, min(first.number, 1)
	return first
}
