apiVersion: slipway.dev/v1alpha1
kind: Installation
metadata:
  annotations:
    slipway.dev/refresh: HAIA46K57AOEDG4UBTBMOVZ3MV
  creationTimestamp: "2026-12-25T15:40:42Z"
  generation: 1
  name: validation
  resourceVersion: "922"
  uid: 42b34da6-e64a-4abf-b70e-015c563364d4
spec:
  dataPlane:
    maxConcurrent: 1
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: validation
  deletionPolicy: Keep
  feed:
    interval: 1h
    publicKeys:
    - |
      -----BEGIN PUBLIC KEY-----
      MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEXrRLPdrl6S2Jcv6UjijGGnvqyics
      WlJ9gmjvs4TVV+5M3ChW8GyXk704L3iC45Rbv4BOuTJ/hc2+lkgtnO7giA==
      -----END PUBLIC KEY-----
    url: http://127.0.0.1:34613/feed.json
  upgrade:
    mode: Auto
    timeout: 10m
  validation:
    interval: 1s
    period: 1s
    probes:
    - name: shop
      timeout: 1m
      url: http://127.0.0.1:41943
    toleratedFailures: 1000
status:
  appliedSettings: f430e673d93ac3f8
  available: v2.0.0
  channel: stable
  conditions:
  - lastTransitionTime: "2026-12-25T15:41:10Z"
    message: The upgrade to v2.0.0 is under way
    observedGeneration: 1
    reason: Progressing
    status: Unknown
    type: Ready
  - lastTransitionTime: "2026-12-25T15:40:44Z"
    message: The feed is valid until 2026-12-26
    observedGeneration: 1
    reason: Verified
    status: "True"
    type: FeedReady
  - lastTransitionTime: "2026-12-25T15:41:10Z"
    message: Upgrading to v2.0.0
    observedGeneration: 1
    reason: Upgrading
    status: "False"
    type: UpToDate
  - lastTransitionTime: "2026-12-25T15:41:31Z"
    message: 1 of 1 pods run v2.0.0
    observedGeneration: 1
    reason: Current
    status: "True"
    type: DataPlaneCurrent
  - lastTransitionTime: "2026-12-25T15:41:10Z"
    message: 'Validating v2.0.0: observed 1s of 1s; probe shop is failing (2 of 1000
      bad samples allowed)'
    observedGeneration: 1
    reason: Validation
    status: "True"
    type: Reconciling
  dataPlane:
    versions:
    - pods: 1
      tag: v2.0.0
  feedSequence: 1798213261
  history:
  - action: Install
    finished: "2026-12-25T15:40:57Z"
    result: Succeeded
    started: "2026-12-25T15:40:44Z"
    to: v1.0.0
  images:
  - digest: sha256:f22abd6773ab232869321ad4b1e47ac0c908febf4f3a2bd10c8066140f741261
    name: proxy
    repositories:
    - registry.test/validation/proxy
  namespace: validation
  observedGeneration: 1
  observedRefresh: HAIA46K57AOEDG4UBTBMOVZ3MV
  operation:
    action: Upgrade
    attempt: de62bf3c329d9900
    from: v1.0.0
    fromImages:
    - digest: sha256:92521fc3cbd964bdc9f584a991b89fddaa5754ed1cc96d6d42445338669c1305
      name: proxy
      repositories:
      - registry.test/validation/proxy
    id: 7sv6bc2ios
    phase: Validation
    phaseStarted: "2026-12-25T15:41:31Z"
    started: "2026-12-25T15:41:09Z"
    to: v2.0.0
    toImages:
    - digest: sha256:f22abd6773ab232869321ad4b1e47ac0c908febf4f3a2bd10c8066140f741261
      name: proxy
      repositories:
      - registry.test/validation/proxy
    validation:
      baselineTime: "2026-12-25T15:41:10.733034Z"
      checks:
      - failures: 2
        message: http://127.0.0.1:41943 answers with status 500
        name: probe shop
        samples: 2
        settings: f776458b58cb
      lastSample: "2026-12-25T15:41:34.575506Z"
      observed: 1s
      started: "2026-12-25T15:41:32.856742Z"
  packages:
  - healthy: true
    managed: true
    name: core
    namespace: validation
    releaseName: validation-core
    version: 2.0.0
  product: validation
  summary: 'Validating v2.0.0: observed 1s of 1s; probe shop is failing (2 of 1000
    bad samples allowed)'
  tag: v1.0.0
  version: 1.0.0
