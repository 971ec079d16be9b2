package config

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest names the known word nearest to word, or all of them if none is near.
func Suggest(word string, known []string) string {
	if len(known) == 0 {
		return "None is defined."
	}
	best, least := "", len(word)/3+2
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate)); d < least {
			best, least = candidate, d
		}
	}
	if best == "" {
		return "Use one of: " + strings.Join(known, ", ") + "."
	}
	return fmt.Sprintf("Did you mean %q?", best)
}
