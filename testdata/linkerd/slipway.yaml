# Linkerd's release process, as Slipway's example. The Linkerd project does not use it. See docs/linkerd.md.
project: linkerd
github: linkerd/linkerd2

channels:
  - {name: stable, tag: "stable-{semver}", branches: [main, "release/*"]}
  - {name: edge, tag: "edge-{yy}.{m}.{n}", branches: [main]}
notes: {from: github}

sign: # the feed is signed with COSIGN_PRIVATE_KEY, and all else by the workflow's identity
  keyless: true
  trusted:
    - identity: https://github.com/linkerd/linkerd2/.github/workflows/slipway-release.yml@refs/tags/*
    - identity: https://github.com/linkerd/linkerd2/.github/workflows/slipway-release.yml@refs/heads/main

x-stamp: &stamp {github.com/linkerd/linkerd2/pkg/version.Version: "{{ .Tag }}"}
x-chart-version: &chart-version '{{ if eq .Channel "edge" }}20{{ end }}{{ .Version }}' # edge-25.5.2 is 2025.5.2

hooks:
  before:
    - [bin/proxy-runtime] # apko builds the proxy's base
    - [bin/chart-readmes, *chart-version] # helm-docs
  after:
    - [bin/cli-checksums] # <download>.sha256, which saved copies of the earlier install script fetch

binaries:
  - {name: linkerd, main: ./cli, tags: [prod], stamp: *stamp}
  - {name: metrics-api, main: ./viz/metrics-api/cmd, tags: [prod], stamp: *stamp}
  - {name: tap, main: ./viz/tap/cmd, tags: [prod], stamp: *stamp}

downloads:
  - name: "linkerd2-cli-{{ .Tag }}-{{ .OS }}-{{ .Arch }}"
    names:
      darwin/amd64: "linkerd2-cli-{{ .Tag }}-darwin"
      windows/amd64: "linkerd2-cli-{{ .Tag }}-windows.exe"
    binaries: [linkerd]
    platforms: [linux/amd64, linux/arm64, darwin/amd64, darwin/arm64, windows/amd64]
    format: file

x-image: &image {platforms: [linux/amd64, linux/arm64], floating: []}
x-dockerfile: &dockerfile {<<: *image, buildArgs: {LINKERD_VERSION: "{{ .Tag }}"}}
images: # pushed to ghcr.io, and pulled through cr.l5d.io
  - {<<: *dockerfile, name: controller, dockerfile: Dockerfile.controller, repositories: [ghcr.io/linkerd/controller], pullAs: cr.l5d.io/linkerd/controller}
  - {<<: *dockerfile, name: proxy, dockerfile: Dockerfile.proxy, repositories: [ghcr.io/linkerd/proxy], pullAs: cr.l5d.io/linkerd/proxy}
  - {<<: *dockerfile, name: web, dockerfile: web/Dockerfile, repositories: [ghcr.io/linkerd/web], pullAs: cr.l5d.io/linkerd/web}
  - {<<: *image, name: debug, dockerfile: Dockerfile-debug, repositories: [ghcr.io/linkerd/debug], pullAs: cr.l5d.io/linkerd/debug}
  - {<<: *image, name: metrics-api, binaries: [metrics-api], repositories: [ghcr.io/linkerd/metrics-api], pullAs: cr.l5d.io/linkerd/metrics-api}
  - {<<: *image, name: tap, binaries: [tap], repositories: [ghcr.io/linkerd/tap], pullAs: cr.l5d.io/linkerd/tap}

x-chart: &chart {version: *chart-version, replace: {linkerdVersionValue: "{{ .Tag }}"}}
charts:
  index: {bucket: "gs://helm.linkerd.io", path: "{{ .Channel }}", url: "https://helm.linkerd.io"}
  packages:
    - {name: crds, path: charts/linkerd-crds, version: *chart-version, appVersion: keep}
    - {<<: *chart, name: cni, path: charts/linkerd2-cni, namespace: linkerd-cni, optional: true}
    - <<: *chart
      name: control-plane
      path: charts/linkerd-control-plane
      needs: [crds]
      lintValues: {identityTrustAnchorsPEM: for-linting}
    - {<<: *chart, name: viz, path: viz/charts/linkerd-viz, namespace: linkerd-viz, needs: [control-plane], optional: true}
    - <<: *chart
      name: multicluster
      path: multicluster/charts/linkerd-multicluster
      namespace: linkerd-multicluster
      needs: [control-plane]
      optional: true

x-suite: &suite {ownCluster: true, timeout: 60m}
gate:
  cluster: none # each suite makes a k3d cluster, on a runner of its own
  suites:
    - {name: cli-version, run: [bin/release-test, cli-version]}
    - {<<: *suite, name: cluster-domain, run: [bin/release-test, cluster-domain]}
    - {<<: *suite, name: cni-calico-deep, run: [bin/release-test, cni-calico-deep]}
    - {<<: *suite, name: deep, run: [bin/release-test, deep]}
    - {<<: *suite, name: default-policy-deny, run: [bin/release-test, default-policy-deny]}
    - {<<: *suite, name: external, run: [bin/release-test, external]}
    - {<<: *suite, name: helm-upgrade, run: [bin/release-test, helm-upgrade]}
    - {<<: *suite, name: rsa-ca, run: [bin/release-test, rsa-ca]}
    - {<<: *suite, name: tracing, run: [bin/release-test, tracing]}
    - {<<: *suite, name: uninstall, run: [bin/release-test, uninstall]}
    - {<<: *suite, name: upgrade-edge, run: [bin/release-test, upgrade-edge]}
    - {<<: *suite, name: viz, run: [bin/release-test, viz]}

pages: {bucket: "gs://run.linkerd.io", url: "https://run.linkerd.io"}
x-script: &script {dir: ~/.linkerd2/bin, prefixVariable: INSTALLROOT, versionVariable: LINKERD2_VERSION}
installScript:
  - {<<: *script, path: install, channel: stable}
  - {<<: *script, path: install-edge, channel: edge}

website:
  github: linkerd/website
  dispatch: {event: release}
  live:
    - {channel: stable, url: "https://run.linkerd.io/install", pattern: '"stable:"\) look_up "([^"]+)"'}
    - {channel: edge, url: "https://run.linkerd.io/install-edge", pattern: '"edge:"\) look_up "([^"]+)"'}
    - {channel: stable, url: "https://versioncheck.linkerd.io/version.json", pattern: '"stable": *"([^"]+)"'}
    - {channel: edge, url: "https://versioncheck.linkerd.io/version.json", pattern: '"edge": *"([^"]+)"'}
  wait: 5m
  failAfterWait: true

publishers:
  - name: artifact-hub # the file that proves who owns the Helm repository
    check: [bin/artifact-hub, check]
    run: [bin/artifact-hub, run]
    env: {DESTINATION: "gs://helm.linkerd.io/{{ .Channel }}/artifacthub-repo.yml"}
    secrets: [LINKERD_SITE_TOKEN]
    assets: []
