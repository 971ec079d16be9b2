version: 1
project: slipway
github: slipway/slipway

channels:
  - {name: stable, tag: "v{semver}", branches: [main, "release/*"]}

notes: {file: CHANGES.md}
bump: [] # the release pull request changes only the changelog

binaries:
  - {name: slipway, main: ./releaser/cmd/slipway, stamp: {main.version: "{{ .Tag }}"}}
  - {name: kubectl-check_version, main: ./releaser/cmd/kubectl-check_version, stamp: {main.version: "{{ .Tag }}"}}
  - {name: slipway-operator, main: ./releaser/cmd/slipway-operator, stamp: {main.version: "{{ .Tag }}"}}
  - {name: slipway-injector, main: ./releaser/cmd/slipway-injector, stamp: {main.version: "{{ .Tag }}"}}

downloads:
  - name: "slipway-{{ .Tag }}-{{ .OS }}-{{ .Arch }}"
    binaries: [slipway]
    platforms: [linux/amd64, linux/arm64, darwin/amd64, darwin/arm64, windows/amd64]
    files: [{src: LICENSE}]
  - name: "kubectl-check_version-{{ .Tag }}-{{ .OS }}-{{ .Arch }}"
    binaries: [kubectl-check_version]
    platforms: [linux/amd64, linux/arm64, darwin/amd64, darwin/arm64, windows/amd64]
    files: [{src: LICENSE}]

installScript: {binaries: [slipway]}

krew: # this repository is its own krew index
  github: slipway/slipway
  shortDescription: Tell whether a cluster is out of date
  description: |
    Compares the control plane and every node with the latest release of
    Kubernetes, and each product that Slipway installed with its signed feed.
    It upgrades nothing, and sends nothing about the cluster.

images:
  - name: operator
    repositories: [ghcr.io/slipway/slipway-operator]
    binaries: [slipway-operator]
    platforms: [linux/amd64, linux/arm64]
  - name: injector
    repositories: [ghcr.io/slipway/slipway-injector]
    binaries: [slipway-injector]
    platforms: [linux/amd64, linux/arm64]

charts:
  oci: [ghcr.io/slipway/charts]
  index: {path: charts}
  packages:
    - {name: crds, path: charts/slipway-crds}
    - name: operator
      path: charts/slipway-operator
      needs: [crds]
      values:
        image.repository: '{{ imageRepository "operator" }}'
        image.tag: '{{ imageTag "operator" }}'
    - name: injector
      path: charts/slipway-injector
      needs: [crds]
      optional: true
      values:
        image.repository: '{{ imageRepository "injector" }}'
        image.tag: '{{ imageTag "injector" }}'

pages: {url: "https://slipway.github.io/slipway"}
