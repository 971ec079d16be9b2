apiVersion: slipway.dev/v1alpha1
kind: Fleet
metadata:
  creationTimestamp: "2026-12-25T15:21:03Z"
  generation: 1
  name: tern
  resourceVersion: "345"
  uid: 77335df9-186d-420e-9ce7-9c016b0ca8f1
spec:
  onFailure: Halt
  overrides:
  - cluster: eu
    packages:
    - name: core
      values:
        fragile: true
  template:
    deletionPolicy: Keep
    feed:
      interval: 2s
      publicKeys:
      - |
        -----BEGIN PUBLIC KEY-----
        MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAE58zrqJEYAqRcYnsJ3znE+t/hBPlg
        VJgP1bDJTlIL9h39uk8EleUw9gmNCribMWkHj8Edk2y+3hDmA1JdYLLdfQ==
        -----END PUBLIC KEY-----
      url: http://127.0.0.1:37275/feed.json
    packages:
    - name: core
    upgrade:
      mode: Auto
      timeout: 10m
  waves:
  - name: global
    selector:
      matchLabels:
        tier: global
  - name: canary
    selector:
      matchLabels:
        tier: canary
    soak: 2s
  - name: zones
    requireApproval: true
    selector:
      matchLabels:
        tier: zone
    toleratedUnreachable: 1
status:
  available: v3.0.0
  clusters:
  - name: hq
    state: Ready
    tag: v2.0.0
    wave: global
  - name: eu
    state: Ready
    tag: v2.0.0
    wave: canary
  - name: us
    state: Waiting
    tag: v1.0.0
    wave: zones
  conditions:
  - lastTransitionTime: "2026-12-25T15:21:57Z"
    message: 2 of 3 clusters are ready at v2.0.0
    observedGeneration: 1
    reason: Progressing
    status: Unknown
    type: Ready
  - lastTransitionTime: "2026-12-25T15:21:04Z"
    message: The feed is valid until 2026-12-26
    observedGeneration: 1
    reason: Verified
    status: "True"
    type: FeedReady
  - lastTransitionTime: "2026-12-25T15:21:57Z"
    message: Upgrading to v3.0.0
    observedGeneration: 1
    reason: Upgrading
    status: "False"
    type: UpToDate
  - lastTransitionTime: "2026-12-25T15:21:57Z"
    message: 'Rolling out v2.0.0: wave zones waits for approval: set its approved
      to v2.0.0'
    observedGeneration: 1
    reason: WaitingForApproval
    status: "True"
    type: Reconciling
  feed:
    keys:
    - |
      -----BEGIN PUBLIC KEY-----
      MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAE58zrqJEYAqRcYnsJ3znE+t/hBPlg
      VJgP1bDJTlIL9h39uk8EleUw9gmNCribMWkHj8Edk2y+3hDmA1JdYLLdfQ==
      -----END PUBLIC KEY-----
    sequence: 1798212153
  observedGeneration: 1
  overview: 'global: hq v2.0.0 Ready | canary: eu v2.0.0 Ready | zones: us v1.0.0
    Waiting'
  product: tern
  rollout:
    from:
      tag: v1.0.0
      version: 1.0.0
    passed:
    - global
    - canary
    started: "2026-12-25T15:21:57Z"
    to:
      tag: v2.0.0
      version: 2.0.0
  summary: 'Rolling out v2.0.0: wave zones waits for approval: set its approved to
    v2.0.0'
  tag: v1.0.0
  version: 1.0.0
