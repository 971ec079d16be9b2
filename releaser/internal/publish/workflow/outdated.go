package workflow

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

type jobsFile struct {
	On   any // a map, a list of events, or one
	Jobs map[string]struct {
		RunsOn      any `yaml:"runs-on"`
		Permissions any // a map, or a word such as write-all
	}
}

var credential = regexp.MustCompile(`secrets\.(VAULT_\w+|AWS_\w+|GCP_\w+)`)

// missingCredentials names the secrets of clouds and key services that only the rendered workflow reads.
func missingCredentials(existing, rendered []byte) (lacks []string) {
	for _, match := range credential.FindAllSubmatch(rendered, -1) {
		if lack := "the secret " + string(match[1]); !bytes.Contains(existing, match[1]) && !slices.Contains(lacks, lack) {
			lacks = append(lacks, lack)
		}
	}
	return lacks
}

// tagFilters returns the patterns of the tags whose push starts the workflow.
func (f jobsFile) tagFilters() (filters []string) {
	events, _ := f.On.(map[string]any)
	push, _ := events["push"].(map[string]any)
	tags, _ := push["tags"].([]any)
	for _, tag := range tags {
		if filter, ok := tag.(string); ok {
			filters = append(filters, filter)
		}
	}
	return filters
}

// Outdated lists what a project's own workflow lacks, beside the one that [Files] renders.
// A job that was renamed or removed, and a file that does not parse, are the project's business.
func Outdated(existing, rendered []byte) []string {
	var have, want jobsFile
	if yaml.Unmarshal(existing, &have) != nil || yaml.Unmarshal(rendered, &want) != nil {
		return nil
	}
	lacks := missingCredentials(existing, rendered)
	if filters := have.tagFilters(); len(filters) > 0 {
		for _, filter := range want.tagFilters() {
			// A wider pattern of the project's own, such as v*, does as well.
			covers := func(own string) bool {
				prefix, isOpen := strings.CutSuffix(own, "*")
				return own == filter || isOpen && strings.HasPrefix(filter, strings.TrimRight(prefix, "*"))
			}
			if !slices.ContainsFunc(filters, covers) {
				lacks = append(lacks, "the tag filter "+strconv.Quote(filter))
			}
		}
	}
	floats := false
	for _, id := range slices.Sorted(maps.Keys(want.Jobs)) {
		job, found := have.Jobs[id]
		if !found && strings.HasPrefix(id, publisherJobPrefix) { // without it, no run would start that publisher
			lacks = append(lacks, "the job "+id)
		}
		floats = floats || job.RunsOn == "ubuntu-latest"
		granted, listed := job.Permissions.(map[string]any)
		needed, _ := want.Jobs[id].Permissions.(map[string]any)
		for _, scope := range slices.Sorted(maps.Keys(needed)) {
			if listed && needed[scope] == "write" && granted[scope] != "write" {
				lacks = append(lacks, `"`+scope+`: write" in the job `+id)
			}
		}
	}
	if floats {
		lacks = append(lacks, "a pinned runner in place of ubuntu-latest")
	}
	return lacks
}
