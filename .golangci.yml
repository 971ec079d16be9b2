version: "2"
run:
  build-tags: [e2e, corpus]
  allow-serial-runners: true
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nilerr, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    staticcheck:
      # ST1005: a message's second line is a sentence that tells the fix.
      checks: [all, -ST1005]
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: early-return
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: unused-parameter
    depguard:
      rules:
        tools:
          files: ["**/releaser/**", "!**/operatortest/**", "!$test"]
          deny:
            - {pkg: github.com/slipway/slipway/tools, desc: the product does not import its tools}
        public:
          files: ["**/releaser/feed/**", "**/releaser/version/**", "!$test"]
          deny:
            - {pkg: github.com/slipway/slipway/releaser/internal/publish, desc: public packages sit at the bottom}
            - {pkg: github.com/slipway/slipway/releaser/internal/cluster, desc: public packages sit at the bottom}
            - {pkg: net/http, desc: feed and version use no network}
        cluster:
          files: ["**/internal/cluster/**", "!$test"]
          deny:
            - {pkg: github.com/slipway/slipway/releaser/internal/publish, desc: cluster never imports publish}
        below:
          files: ["**/internal/diff/**", "**/internal/manifest/**", "**/internal/airgap/**", "**/internal/imageref/**", "!$test"]
          deny:
            - {pkg: github.com/slipway/slipway/releaser/internal/publish, desc: what compares charts sits below both sides}
            - {pkg: github.com/slipway/slipway/releaser/internal/cluster, desc: what compares charts sits below both sides}
        bridge:
          files: ["**/internal/publish/**", "!**/publish/gate/**", "!$test"]
          deny:
            - {pkg: github.com/slipway/slipway/releaser/internal/cluster, desc: gate is the one bridge to cluster}
        order:
          files: ["**/internal/**", "!**/internal/cli/**", "!**/publish/dryrun/**", "!**/publish/feedadmin/**", "!$test"]
          deny:
            - {pkg: github.com/slipway/slipway/releaser/internal/cli, desc: imports run from cli to the subjects}
            - {pkg: github.com/slipway/slipway/releaser/internal/publish/release$, desc: only release knows the order of steps}
        targets:
          files: ["**/publish/target/**", "!$test"]
          deny:
            - {pkg: github.com/slipway/slipway/releaser/internal/publish/project, desc: a target gets its own clients and nothing else}
            - {pkg: github.com/slipway/slipway/releaser/internal/publish/prepare, desc: a target knows a release by its record}
        dry:
          files: ["**/internal/publish/**", "!**/publish/dryrun/**", "!$test"]
          deny:
            - {pkg: github.com/slipway/slipway/releaser/internal/sandbox, desc: no step knows whether the run is dry}
        helm:
          files: ["**/releaser/**", "!**/publish/chart/**", "!**/cluster/engine/**", "!**/diff/chartdiff/**", "!$test"]
          deny:
            - {pkg: helm.sh/helm, desc: "Helm stays behind chart, chartdiff and engine"}
        helm3:
          files: ["**/internal/cluster/**", "**/internal/diff/**", "!$test"]
          deny:
            - {pkg: helm.sh/helm/v3, desc: all that acts on a cluster uses Helm 4}
        github:
          files: ["**/releaser/**", "!**/publish/github/**", "!$test"]
          deny:
            - {pkg: github.com/google/go-github, desc: go-github stays behind github}
        git:
          files: ["**/releaser/**", "!**/publish/git/**", "!$test"]
          deny:
            - {pkg: github.com/go-git/go-git, desc: go-git stays behind git}
        sigstore:
          files: ["**/releaser/**", "!**/publish/sign/**", "!**/cmd/slipway/**", "!$test"]
          deny:
            - {pkg: github.com/sigstore, desc: Sigstore stays behind sign}
        cloud:
          files: ["**/releaser/**", "!**/cmd/slipway/**", "!**/publish/bucket/cloud/**", "!$test"]
          deny:
            - {pkg: github.com/slipway/slipway/releaser/internal/publish/bucket/cloud, desc: only cmd/slipway links cloud drivers}
            - {pkg: gocloud.dev/blob/, desc: only cmd/slipway links cloud drivers}
            - {pkg: github.com/sigstore/sigstore/pkg/signature/kms/aws, desc: only cmd/slipway links cloud drivers}
            - {pkg: github.com/sigstore/sigstore/pkg/signature/kms/gcp, desc: only cmd/slipway links cloud drivers}
            - {pkg: github.com/sigstore/sigstore/pkg/signature/kms/hashivault, desc: only cmd/slipway links cloud drivers}
            - {pkg: github.com/aws, desc: only cmd/slipway links cloud SDKs}
            - {pkg: cloud.google.com, desc: only cmd/slipway links cloud SDKs}
        kind:
          files: ["**/releaser/**", "!**/publish/gate/**", "!$test"]
          deny:
            - {pkg: sigs.k8s.io/kind, desc: kind stays behind gate}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/slipway/slipway]
