package build

import (
	"testing"

	"github.com/slipway/slipway/releaser/internal/publish/config"
)

func TestPlanNamesEachPlatform(t *testing.T) {
	cfg := must(config.Parse("slipway.yaml", []byte(`project: tern
binaries: [{name: cli}]
downloads:
  - name: "cli-{{ .Version }}-{{ .OS }}-{{ .Arch }}{{ .Variant }}"
    names: {darwin/amd64: "cli-{{ .Version }}-darwin", windows/amd64: "cli-{{ .Version }}-windows.exe"}
    binaries: [cli]
    platforms: [linux/arm/v6, darwin/amd64, windows/amd64]
    format: file
  - {name: docs.zip, format: zip, files: [{src: docs}]}
images: [{name: cli, repositories: [r.example/cli], binaries: [cli], tag: "{{ .Version }}+x"}]
`), "acme/tern"))
	v := vars()
	v.Tag = "cli/v1.2.3"
	planned := must(Plan(cfg, v))
	equal(t, []string{
		"checksums.txt", "cli-1.2.3-darwin", "cli-1.2.3-linux-armv6", "cli-1.2.3-windows.exe",
		"cli-cli-v1.2.3.image.spdx.json", "cli-cli-v1.2.3.spdx.json", "docs.zip",
	}, planned.Assets)
	equal(t, map[string]string{"cli": "1.2.3_x"}, planned.ImageTags)
}

func TestPlanReportsEveryProblemOnce(t *testing.T) {
	cfg := must(config.Parse("slipway.yaml", []byte(`project: tern
binaries:
  - {name: cli, flags: [-o=x]}
downloads:
  - {name: cli, binaries: [cli], platforms: [linux/amd64, linux/arm/v9]}
  - {name: Release.JSON, format: file, files: [{src: a}]}
  - {name: my notes, files: [{src: a, dst: /a}], folder: ../up}
  - {name: a..b, files: [{src: a}]}
images:
  - {name: a, repositories: [r.example/a], binaries: [cli], tag: "a/b", ports: [http]}
  - {name: b, repositories: [r.example/b], binaries: [cli], platforms: [windows/amd64, linux/arm64, linux/arm64/v8]}
  - {name: c, repositories: [r.example/b], binaries: [cli], floating: []}
`), "acme/tern"))
	cfg.Images[2].Env = map[string]config.Template{"A": "{{ .Tga }}"}
	_, err := Plan(cfg, vars())
	wantProblems(t, err,
		"3: binaries[0]: the flag -o",
		"5: downloads[0].platforms: arm has no variant v9",
		"5: downloads[0].name: the asset name cli.tar.gz is already that of downloads[0] on linux/amd64",
		"6: downloads[1].name: the asset name Release.JSON is already that of the release's record",
		`7: downloads[2].folder: "../up" is not inside`,
		`7: downloads[2].files[0].dst: "/a" is not inside`,
		"7: downloads[2].name: GitHub would not keep",
		"8: downloads[3].name: GitHub would not keep",
		`10: images[0].tag: "a/b" is not an image tag`,
		`10: images[0].ports[0]: "http" is not a port`,
		"11: images[1].platforms: images are built for linux alone",
		"11: images[1].platforms: linux/arm64 and linux/arm64/v8 are one platform",
		"12: images[2].tag: r.example/b:v1.2.3_b is already the image b",
		"12: images[2].env.A: template",
	)
}

func TestCheck(t *testing.T) {
	const yaml = `project: tern
binaries:
  - {name: lost, main: ./cmd/lost}
  - {name: tern, main: ./cmd/tern, stamp: {main.verison: x}}
downloads:
  - {binaries: [lost, tern], platforms: [linux/amd64, linux/amd65], files: [{src: NOTICE}]}
  - {name: guide, format: file, files: [{src: docs}]}
images:
  - {name: a, repositories: [r.example/a], binaries: [tern], files: [{src: docs/guide.md, dst: /usr/local/bin/tern}]}
`
	problems := []string{
		"3: binaries[0].main: there is no folder cmd/lost",
		"4: binaries[1].stamp: stamp main.verison would have no effect",
		"6: downloads[0].platforms[1]: Go cannot build for linux/amd65",
		"6: downloads[0].files[0]: NOTICE matches no file",
		"7: downloads[1]: guide is one plain file, but 2 would go into it",
		"9: images[0]: docs/guide.md and binary tern both go to usr/local/bin/tern",
	}
	req := request(t, yaml, 0o644)
	wantProblems(t, Check(t.Context(), req.Config, req.Vars, req.Source, req.Env), problems...)

	// A hook may yet make the file and declare the variable.
	req = request(t, yaml+"hooks: {before: [{run: [make]}]}", 0o644)
	wantProblems(t, Check(t.Context(), req.Config, req.Vars, req.Source, req.Env), problems[0], problems[2], problems[4], problems[5])
}
