package pipeline

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	publishingAction = regexp.MustCompile(`publish|release|push|deploy|attest|provenance|(^|[/-])sign|dispatch|bake|cloudsmith`)
	harmlessAction   = regexp.MustCompile(`setup|install|login|download|changelog|drafter|get-|-info|^actions/create-release`)
)

// action records what another repository's action does with these inputs, and returns its outputs.
func (sh *shell) action(uses string, with map[string]string, s scope) map[string]string {
	name, _, _ := strings.Cut(strings.ToLower(uses), "@")
	switch name {
	case "docker/metadata-action", "crazy-max/ghaction-docker-meta":
		return sh.metadata(with, s)
	case "docker/build-push-action":
		sh.buildImage(cmp.Or(strings.Replace(with["context"], "{{defaultContext}}:", "./", 1), "."), arguments{flags: map[string][]string{
			"file": {with["file"]}, "target": {with["target"]}, "platform": {with["platforms"]}, "tag": items(with["tags"]),
			"build-arg": lines(with["build-args"]), "output": {with["outputs"]}, "push": {cmp.Or(with["push"], "false")},
		}})
		if with["push"] == "true" && (with["sbom"] == "true" || cmp.Or(with["provenance"], "false") != "false") {
			sh.other("BuildKit's attestations", ownAttestations)
		}
	case "ko-build/setup-ko", "imjasonh/setup-ko":
		if sh.vars["KO_DOCKER_REPO"] == "" {
			sh.written[envFile].WriteString("KO_DOCKER_REPO=ghcr.io/" + strings.ToLower(sh.Name) + "\n")
		}
	case "goreleaser/goreleaser-action":
		if sh.builtin("cd", []string{with["workdir"]}); with["install-only"] != "true" {
			sh.goreleaser(strings.Fields(with["args"]))
		}
	case "helm/chart-releaser-action":
		if with["install_only"] == "true" {
			break
		}
		sh.publishCharts(with["charts_dir"], Index{Branch: with["pages_branch"], URL: with["charts_repo_url"]})
		if sh.vars["CR_RELEASE_NOTES_FILE"] != "" {
			sh.other("CR_RELEASE_NOTES_FILE", "a chart release's notes come from the commits or from GitHub")
		}
		if sh.vars["CR_SIGN"] == "true" {
			sh.other(HelmProvenance, "")
		}
	case "actions/attest-build-provenance":
		sh.other(GitHubAttestation, "")
	case "stefanprodan/helm-gh-pages":
		index := Index{Branch: with["branch"], Folder: cmp.Or(with["index_dir"], with["target_dir"]), URL: with["charts_url"]}
		if owner, own, _ := strings.Cut(sh.Name, "/"); with["owner"]+with["repository"] != "" {
			index.Repository = cmp.Or(with["owner"], owner) + "/" + cmp.Or(with["repository"], own)
		}
		sh.publishCharts(with["charts_dir"], index)
	case "softprops/action-gh-release", "ncipollo/release-action", "svenstaro/upload-release-action", "actions/upload-release-asset":
		sh.attach(with["asset_name"], items(with["files"], with["artifacts"], with["file"], with["asset_path"])...)
		if with["generate_release_notes"] == "true" || with["generateReleaseNotes"] == "true" {
			sh.other(GeneratedNotes, "")
		}
		if with["body"] != "" {
			sh.other("the release's body", "put its text under notes.header")
		} else if with["body_path"]+with["bodyFile"] != "" {
			sh.other("the release's body", notesFromFile)
		}
	default:
		uploads := with["upload-release-assets"] == "true" || with["upload-sbom-release-assets"] == "true"
		if uploads || publishingAction.MatchString(name) && !harmlessAction.MatchString(name) {
			sh.other(name, "is an action that is not read")
		}
	}
	return nil
}

func (sh *shell) publishCharts(folder string, index Index) {
	index.Branch, index.Folder = cmp.Or(index.Branch, "gh-pages"), path.Clean(index.Folder)
	sh.Charts = append(sh.Charts, Chart{Origin: sh.origin, Path: path.Join(cmp.Or(folder, "charts"), "*"), Index: &index, Tag: sh.vars["CR_RELEASE_NAME_TEMPLATE"]})
}

func lines(text string) (all []string) {
	for line := range strings.Lines(text) {
		if line = strings.Trim(line, " \t\n\""); line != "" && !strings.HasPrefix(line, "#") {
			all = append(all, line)
		}
	}
	return all
}

// attributes reads name=value,name=value. A part with no name gets the given one.
func attributes(text, unnamed string) map[string]string {
	values := map[string]string{}
	for _, part := range items(strings.ReplaceAll(text, " ", "")) {
		if name, value, named := strings.Cut(part, "="); named {
			values[name] = value
		} else {
			values[unnamed] = part
		}
	}
	return values
}

// metadata returns the outputs of Docker's metadata action.
func (sh *shell) metadata(with map[string]string, s scope) map[string]string {
	ref, onTag := s["github.ref_name"], s["github.ref_type"] == "tag"
	flavor := attributes(with["flavor"], "")
	fill := strings.NewReplacer("{{version}}", Version, "{{raw}}", sh.Tag, "{{tag}}", sh.Tag, "{{major}}", Major, "{{minor}}", Minor, "{{patch}}", path.Ext(Version)[1:],
		"{{sha}}", Commit[:7], "{{branch}}", ref, "{{is_default_branch}}", holds(ref == sh.Branch).String()).Replace
	var tags []string
	latest := flavor["latest"] == "true"
	for _, line := range lines(cmp.Or(with["tags"], "type=ref,event=branch\ntype=ref,event=tag")) {
		rule, tag, final := attributes(line, "value"), "", false
		prefix, prefixed := rule["prefix"]
		switch kind := cmp.Or(rule["type"], "raw"); {
		case fill(rule["enable"]) == "false":
		case kind == "raw":
			tag = rule["value"]
		case kind == "ref" && rule["event"] == s["github.ref_type"]:
			tag, final = ref, onTag
		case (kind == "semver" || kind == "pep440") && (onTag || rule["value"] != ""):
			tag, final = rule["pattern"], true
		case kind == "match" && onTag:
			tag, final = Unknown, true
		case kind == "sha":
			if tag = Commit[:7]; !prefixed {
				prefix, prefixed = "sha-", true
			}
		}
		if !prefixed {
			prefix = flavor["prefix"]
		}
		if tag = fill(tag); strings.Contains(tag, "{{") {
			tag = Unknown
		}
		if latest = latest || final && flavor["latest"] != "false"; tag != "" {
			tags = append(tags, fill(prefix)+tag+fill(cmp.Or(rule["suffix"], flavor["suffix"])))
		}
	}
	if latest && !slices.Contains(tags, "latest") {
		tags = append(tags, "latest")
	}
	var references []string
	for _, line := range lines(with["images"]) {
		images := items(line)
		if image := attributes(line, "name"); strings.Contains(line, "=") {
			images = slices.DeleteFunc([]string{image["name"]}, func(string) bool { return image["enable"] == "false" })
		}
		for _, image := range images {
			for _, tag := range tags {
				if !sh.spend(1 + (len(image)+len(tag))/bytesPerStep) {
					return nil
				}
				references = append(references, strings.ToLower(image)+":"+tag)
			}
		}
	}
	return map[string]string{"tags": strings.Join(references, "\n"), "version": append(tags, Unknown)[0]}
}
