package scaffold

import (
	"maps"
	"strings"
	"testing"
)

// What a release does today is carried over, marked as a guess or listed.
func TestNoSilentDifference(t *testing.T) {
	const (
		release   = ".github/workflows/release.yml"
		changelog = "## v1.0.0\n\n- First\n"
		push      = "{run: 'docker build --push -t r.io/t:$GITHUB_REF_NAME --build-arg A=$(x) --build-arg B=$(y) .'}"
	)
	steps := func(list ...string) string {
		return "on: {push: {tags: ['*']}}\njobs: {a: {steps: [" + strings.Join(list, ", ") + "]}}"
	}
	for name, c := range map[string]struct {
		files        map[string]string
		tags         string
		want, absent []string
	}{
		"GoReleaser's notes outrank a changelog": {
			files: map[string]string{"CHANGELOG.md": changelog, ".goreleaser.yml": "changelog: {filters: {exclude: [typo]}}\n" +
				"signs: [{cmd: cosign, signature: '${artifact}.sigstore.json', args: [sign-blob]}]"},
			want: []string{"notes: {filters: {exclude: [typo]}}"}, absent: []string{"file: CHANGELOG.md", "not converted: signs"},
		},
		"GoReleaser is given its notes": {
			files: map[string]string{"CHANGELOG.md": changelog, ".goreleaser.yml": "changelog: {filters: {exclude: [typo]}}",
				release: steps("{run: goreleaser release --release-notes=n.md}")},
			want: []string{"GUESS: releases take their notes from CHANGELOG.md", "notes: {file: CHANGELOG.md}"},
		},
		"GitHub's notes outrank a changelog": {
			files: map[string]string{"CHANGELOG.md": changelog,
				release: steps("{uses: softprops/action-gh-release@v2, with: {generate_release_notes: true, body: Hello}}")},
			want: []string{"notes: {from: github}", "not converted: the release's body"},
		},
		"a stale changelog, and two channels": {
			files: map[string]string{"CHANGELOG.md": "## v0.1.0\n\n- Old\n"}, tags: "edge-1.1.0",
			want: []string{"CHANGELOG.md is not used", "GUESS: GitHub's latest release and the tag latest follow stable alone"},
		},
		"steps that have no equal": {
			files: map[string]string{release: steps(
				"{run: 'KO_DOCKER_REPO=r.io/t KO_DEFAULTBASEIMAGE=golang ko build --bare --image-annotation a=b .'}",
				"{run: 'cosign sign -a a=b r.io/t; cosign attach sbom r.io/t; cr upload --git-repo charts'}",
				"{uses: docker/build-push-action@v6, with: {push: true, sbom: true}}",
				"{uses: helm/chart-releaser-action@v1, env: {CR_RELEASE_NOTES_FILE: a.md}}",
				"{uses: acme/scan@v1, with: {upload-sbom-release-assets: true}}")},
			want: []string{"/bin:/ko-app", "GUESS: ko adds /ko-app", "ko --image-annotation:", "cosign sign -a:", "cosign attach:", "cr upload:",
				"BuildKit's attestations:", "CR_RELEASE_NOTES_FILE:", "acme/scan:"},
		},
		"signatures that users verify": {
			files: map[string]string{
				"charts/tern/Chart.yaml": "{apiVersion: v2, name: tern, version: 1.0.0}",
				".goreleaser.yml":        "signs: [{cmd: cosign, artifacts: all, certificate: '${artifact}.pem', args: [sign-blob]}]",
				release: steps("{run: 'helm package --sign charts/tern; COSIGN_REPOSITORY=r.io/signatures cosign sign r.io/t'}",
					"{uses: actions/attest-build-provenance@v3}")},
			want:   []string{"repository: r.io/signatures", "githubAttestations: true", "sign: [all]", "certificates: true", "provenance: {}", "SLIPWAY_CHART_KEY"},
			absent: []string{"not converted: signs", "not converted: COSIGN_REPOSITORY"},
		},
		"charts that are synced to a bucket": {
			files: map[string]string{"charts/tern/Chart.yaml": "{apiVersion: v2, name: tern, version: 1.0.0}",
				release: steps("{run: 'helm package -d out charts/tern; helm repo index --url https://helm.example/edge/ out; gsutil rsync out gs://helm/edge'}")},
			tags: "edge-1.1.0",
			want: []string{"gs://helm", "{{ .Channel }}", "https://helm.example", "GUESS: a workflow syncs"}, absent: []string{"helm.example/edge"},
		},
		"several unknown build arguments": {
			files: map[string]string{release: steps(push), "Dockerfile": "ARG A\nFROM nginx\nARG A\nARG B\n"},
			want:  []string{"GUESS: it builds without A, B,"},
		},
		"files of the image's user": {
			files: map[string]string{release: steps(push),
				"Dockerfile": "FROM golang AS b\nRUN go build -o /tern .\nFROM alpine\nCOPY --from=b /tern /app/tern\nRUN chown 1 /app\nUSER 1\nCMD [\"/app/tern\"]\n"},
			want: []string{"GUESS: it writes to none of its files"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			maps.Copy(c.files, oneProgram())
			repo := repoWith(t, c.files)
			for tag := range strings.FieldsSeq("v1.0.0 " + c.tags) {
				repo.Git("tag", tag)
			}
			got := report(prepareProject(t, request(repo)))
			for _, text := range c.want {
				if !strings.Contains(got, text) {
					t.Errorf("the report lacks %q:\n%s", text, got)
				}
			}
			for _, text := range c.absent {
				if strings.Contains(got, text) {
					t.Errorf("the report has %q:\n%s", text, got)
				}
			}
		})
	}
}
