package pipeline

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	// versioned matches the end of a tool's name as Makefiles download it: ko-v0.18.0.
	versioned = regexp.MustCompile(`[-_]v?\d[\w.-]*$`)
	// otherPublisher matches the start of a command that publishes what Slipway does not.
	otherPublisher = regexp.MustCompile(`^(flux push|timoni (mod|artifact) push|(oras|imgpkg|cloudsmith|buf) push|(npm|cargo) publish|twine upload|notation sign|` +
		`gsutil( -m)? rsync|(aws s3|gcloud storage) (sync|rsync)|helm (cm-push|s3 push|gcs push))\b`)
)

// tool records a command of a program that builds or publishes, and reports whether it knows the program.
func (sh *shell) tool(name string, words []string) bool {
	name = versioned.ReplaceAllString(name, "")
	if command := otherPublisher.FindString(name + " " + strings.Join(words, " ")); command != "" {
		if i := slices.IndexFunc(words, func(word string) bool { return strings.Contains(word, "://") }); i >= 0 {
			command += " " + strings.TrimSuffix(strings.TrimSuffix(words[i], ":"+sh.Tag), ":"+Version)
		}
		advice := "publishes what Slipway does not; run it under publishers"
		if strings.Contains(command, "sync") {
			advice = "charts and their index go to charts.index.bucket; publish any other file under publishers"
		}
		sh.other(command, advice)
		return true
	}
	switch name {
	case "go", "xx-go":
		sh.goCommand(words)
	case "docker", "podman", "buildah", "nerdctl", "crane":
		sh.docker(words)
	case "ko":
		sh.ko(words)
	case "helm":
		sh.helm(words)
	case "kustomize", "kubectl":
		sh.kustomize(words)
		return false
	case "cp", "mv":
		sh.copyOutput(words)
		return false
	case "cr":
		sh.chartReleaser(words)
	case "cosign":
		sh.cosign(words)
	case "goreleaser":
		sh.goreleaser(words)
	case "gh":
		a := parseArguments(words, "t", "title", "n", "notes", "F", "notes-file", "R", "repo", "target", "notes-start-tag", "discussion-category")
		if len(a.operands) > 2 && a.operands[0] == "release" && (a.operands[1] == "create" || a.operands[1] == "upload") {
			sh.attach("", a.operands[3:]...)
		}
		if a.has("generate-notes") {
			sh.other(GeneratedNotes, "")
		}
	case Unknown: // a variable that is set by looking a program up
		if a := parseArguments(words, "o", "t"); len(words) > 0 && words[0] == "build" && a.has("t") {
			sh.docker(words)
		} else if a.has("o") {
			sh.goCommand(words)
		}
	default:
		return false
	}
	return true
}

// The steps among [Pipeline.Others] that need no explanation.
const (
	GeneratedNotes = "generate_release_notes"
	GoReleaser     = "goreleaser"
)

func (sh *shell) attach(name string, files ...string) {
	for _, file := range files {
		file, _, _ = strings.Cut(file, "#") // gh's label
		sh.Assets = append(sh.Assets, Asset{sh.origin, relative(sh.dir, file), name})
	}
}

func (sh *shell) goCommand(words []string) {
	if len(words) > 1 && (words[0] == "run" || words[0] == "tool") {
		name, _, _ := strings.Cut(words[1], "@")
		if !sh.tool(path.Base(strings.TrimSuffix(strings.TrimSuffix(name, "/v2"), "/v3")), words[2:]) {
			sh.Commands = append(sh.Commands, Command{sh.origin, words[1:], sh.caller})
		}
		return
	}
	if len(words) == 0 || words[0] != "build" && words[0] != "install" {
		return
	}
	a := parseArguments(slices.Concat(strings.Fields(sh.vars["GOFLAGS"]), words[1:]),
		"C", "o", "p", "tags", "ldflags", "gcflags", "asmflags", "mod", "modfile", "buildmode", "installsuffix", "pgo", "pkgdir")
	if a.has("race") || a.has("cover") {
		return
	}
	packages := slices.DeleteFunc(slices.Clone(a.operands), func(word string) bool { return word == Unknown })
	if len(a.operands) == 0 {
		packages = []string{"."}
	}
	for _, name := range packages {
		if strings.HasSuffix(name, "...") && words[0] == "build" && !a.has("o") { // it writes nothing
			continue
		}
		if strings.HasPrefix(name, workspace) {
			name = "./" + relative(sh.dir, name)
		}
		sh.GoBuilds = append(sh.GoBuilds, GoBuild{Origin: sh.origin, Dir: relative(sh.dir, a.value("C")), Package: name, Output: a.value("o"),
			Tags: a.value("tags"), LDFlags: a.value("ldflags"), Env: sh.environment()})
	}
}

func (sh *shell) helm(words []string) {
	a := parseArguments(words, "d", "destination", "version", "app-version", "key", "keyring", "passphrase-file", "url", "merge", "username", "password")
	if len(words) > 0 && words[0] == "template" {
		sh.helmTemplate(words)
	}
	if folders, ok := a.after("package"); ok {
		sh.packageCharts(a.value("version"), folders)
	}
	if operands, ok := a.after("push"); ok && len(operands) > 1 {
		registry := strings.Trim(strings.TrimPrefix(operands[len(operands)-1], "oci://"), "/")
		sh.Charts = append(sh.Charts, Chart{Origin: sh.origin, Registry: registry, Archive: path.Base(operands[0])})
	}
	if _, ok := a.after("repo", "index"); ok {
		sh.Charts = append(sh.Charts, Chart{Origin: sh.origin, Index: &Index{URL: a.value("url")}})
	}
	if a.has("sign") {
		sh.other(HelmProvenance, "")
	}
}

func (sh *shell) packageCharts(version string, folders []string) {
	for _, folder := range folders {
		sh.Charts = append(sh.Charts, Chart{Origin: sh.origin, Path: relative(sh.dir, folder), Version: version})
	}
}

func (sh *shell) chartReleaser(words []string) {
	a := parseArguments(words, "p", "package-path", "o", "owner", "r", "git-repo", "t", "token", "config", "pages-branch", "release-name-template", "i", "index-path")
	if folders, ok := a.after("package"); ok {
		if sh.packageCharts("", folders); a.has("sign") {
			sh.other(HelmProvenance, "")
		}
	}
	if _, ok := a.after("upload"); ok && a.has("git-repo") && !strings.EqualFold(a.value("git-repo"), path.Base(sh.Name)) {
		sh.other("cr upload", "makes a GitHub release for each chart in another repository, and Slipway writes only the Helm repository there")
	}
	if _, ok := a.after("index"); ok {
		index := &Index{Branch: cmp.Or(a.value("pages-branch"), "gh-pages"), Folder: "."}
		if owner, name := a.value("o", "owner"), a.value("r", "git-repo"); owner != "" && name != "" {
			index.Repository = owner + "/" + name
		}
		sh.Charts = append(sh.Charts, Chart{Origin: sh.origin, Index: index})
	}
}

func (sh *shell) cosign(words []string) {
	if len(words) > 0 && (words[0] == "attach" || words[0] == "attest") {
		sh.other("cosign "+words[0], ownAttestations)
	}
	if len(words) == 0 || words[0] != "sign" && words[0] != "sign-blob" {
		return
	}
	a := parseArguments(words, "key")
	sh.Signatures = append(sh.Signatures, Signature{sh.origin, !a.has("key"), a.value("tlog-upload") != "false"})
	if a.has("a") || a.has("annotations") {
		sh.other("cosign sign -a", "adds annotations that users may verify, and Slipway's signatures lack them")
	}
	if sh.vars["COSIGN_REPOSITORY"] != "" {
		sh.other(SignatureRepository, sh.vars["COSIGN_REPOSITORY"])
	}
}

func (sh *shell) goreleaser(words []string) {
	a := parseArguments(words, "f", "config")
	switch file := a.value("f", "config"); {
	case a.has("snapshot") || slices.Contains(a.operands, "check") || slices.Contains(a.operands, "build"):
	case sh.dir != workspace || file != "" && !ReleaserFile.MatchString(relative(sh.dir, file)):
		sh.other("goreleaser in "+relative(sh.dir, file), "is not read; only the GoReleaser file at the root is")
	default:
		if sh.other(GoReleaser, ""); a.has("release-notes") {
			sh.other(NotesFile, notesFromFile)
		}
	}
}

// The steps of an [Other] that are settings of signatures.
const (
	HelmProvenance    = "Helm's provenance files"
	GitHubAttestation = "GitHub's attestations"
	Certificates      = "certificates of keyless signatures"
	// SignatureRepository has the repository as its What.
	SignatureRepository = "COSIGN_REPOSITORY"
)

// NotesFile is the step of an [Other] that gives GoReleaser its release notes.
const NotesFile = "goreleaser --release-notes"

const (
	notesFromFile   = "takes the notes from a file that the workflow writes; see notes"
	ownAttestations = "Slipway publishes SBOMs and provenance in its own formats and places"
)

// ReleaserFile matches the GoReleaser file that is read.
var ReleaserFile = regexp.MustCompile(`^(\.config/|\.)?goreleaser\.ya?ml$`)
