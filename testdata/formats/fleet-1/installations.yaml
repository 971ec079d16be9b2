apiVersion: v1
items:
- apiVersion: slipway.dev/v1alpha1
  kind: Installation
  metadata:
    annotations:
      slipway.dev/fleet-spec: 290508d05aafd1af
      slipway.dev/refresh: "2026-12-25T15:23:02Z"
      slipway.dev/retry: 261ca34f7bc42ed7
    creationTimestamp: "2026-12-25T15:21:23Z"
    generation: 2
    labels:
      slipway.dev/fleet: tern
      slipway.dev/wave: canary
    name: tern.eu
    ownerReferences:
    - apiVersion: slipway.dev/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: Fleet
      name: tern
      uid: 77335df9-186d-420e-9ce7-9c016b0ca8f1
    resourceVersion: "343"
    uid: 33f687cf-f448-447a-8fae-7d8507766476
  spec:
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
    kubeconfig:
      secretName: eu
    packages:
    - name: core
      values:
        fragile: true
    upgrade:
      mode: Notify
      timeout: 10m
    version: v2.0.0
  status:
    appliedSettings: 3ba34594fb851e99
    channel: stable
    conditions:
    - lastTransitionTime: "2026-12-25T15:23:00Z"
      message: v2.0.0 is healthy
      observedGeneration: 2
      reason: Healthy
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-25T15:21:25Z"
      message: The feed is valid until 2026-12-26
      observedGeneration: 2
      reason: Verified
      status: "True"
      type: FeedReady
    - lastTransitionTime: "2026-12-25T15:23:00Z"
      message: v2.0.0 is the version that the spec names
      observedGeneration: 2
      reason: Newest
      status: "True"
      type: UpToDate
    feedSequence: 1798212153
    history:
    - action: Upgrade
      finished: "2026-12-25T15:23:00Z"
      from: v1.0.0
      result: Succeeded
      started: "2026-12-25T15:22:26Z"
      to: v2.0.0
    - action: Install
      finished: "2026-12-25T15:21:35Z"
      result: Succeeded
      started: "2026-12-25T15:21:25Z"
      to: v1.0.0
    images:
    - digest: sha256:f22abd6773ab232869321ad4b1e47ac0c908febf4f3a2bd10c8066140f741261
      name: proxy
      repositories:
      - registry.test/tern/proxy
    namespace: tern
    observedGeneration: 2
    observedRefresh: "2026-12-25T15:23:02Z"
    packages:
    - healthy: true
      managed: true
      managedValues: true
      name: core
      namespace: tern
      releaseName: tern-core
      version: 2.0.0
    product: tern
    summary: v2.0.0 is the version that the spec names
    tag: v2.0.0
    version: 2.0.0
- apiVersion: slipway.dev/v1alpha1
  kind: Installation
  metadata:
    annotations:
      slipway.dev/fleet-spec: d8cbabb6d2e19cec
      slipway.dev/retry: 261ca34f7bc42ed7
    creationTimestamp: "2026-12-25T15:21:13Z"
    generation: 3
    labels:
      slipway.dev/fleet: tern
      slipway.dev/wave: global
    name: tern.hq
    ownerReferences:
    - apiVersion: slipway.dev/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: Fleet
      name: tern
      uid: 77335df9-186d-420e-9ce7-9c016b0ca8f1
    resourceVersion: "331"
    uid: c9e375e6-f67f-4c86-ac41-bc230068e2d5
  spec:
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
    kubeconfig:
      secretName: hq
    packages:
    - name: core
    upgrade:
      mode: Notify
      timeout: 10m
    version: v2.0.0
  status:
    appliedSettings: 6af3c97ab7ad900f
    channel: stable
    conditions:
    - lastTransitionTime: "2026-12-25T15:22:19Z"
      message: v2.0.0 is healthy
      observedGeneration: 3
      reason: Healthy
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-25T15:21:13Z"
      message: The feed is valid until 2026-12-26
      observedGeneration: 3
      reason: Verified
      status: "True"
      type: FeedReady
    - lastTransitionTime: "2026-12-25T15:22:19Z"
      message: v2.0.0 is the version that the spec names
      observedGeneration: 3
      reason: Newest
      status: "True"
      type: UpToDate
    feedSequence: 1798212153
    history:
    - action: Upgrade
      finished: "2026-12-25T15:22:19Z"
      from: v1.0.0
      result: Succeeded
      started: "2026-12-25T15:22:02Z"
      to: v2.0.0
    - action: Install
      finished: "2026-12-25T15:21:21Z"
      result: Succeeded
      started: "2026-12-25T15:21:13Z"
      to: v1.0.0
    images:
    - digest: sha256:f22abd6773ab232869321ad4b1e47ac0c908febf4f3a2bd10c8066140f741261
      name: proxy
      repositories:
      - registry.test/tern/proxy
    namespace: tern
    observedGeneration: 3
    packages:
    - healthy: true
      managed: true
      name: core
      namespace: tern
      releaseName: tern-core
      version: 2.0.0
    product: tern
    summary: v2.0.0 is the version that the spec names
    tag: v2.0.0
    version: 2.0.0
- apiVersion: slipway.dev/v1alpha1
  kind: Installation
  metadata:
    annotations:
      slipway.dev/fleet-spec: 19d3f73b7cbb6da3
      slipway.dev/retry: 261ca34f7bc42ed7
    creationTimestamp: "2026-12-25T15:21:37Z"
    generation: 1
    labels:
      slipway.dev/fleet: tern
      slipway.dev/wave: zones
    name: tern.us
    ownerReferences:
    - apiVersion: slipway.dev/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: Fleet
      name: tern
      uid: 77335df9-186d-420e-9ce7-9c016b0ca8f1
    resourceVersion: "330"
    uid: 2350c9e6-a7dd-4a39-a274-7d2b84febad2
  spec:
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
    kubeconfig:
      secretName: us
    packages:
    - name: core
    upgrade:
      mode: Notify
      timeout: 10m
    version: v1.0.0
  status:
    appliedSettings: 6af3c97ab7ad900f
    channel: stable
    conditions:
    - lastTransitionTime: "2026-12-25T15:21:52Z"
      message: v1.0.0 is healthy
      observedGeneration: 1
      reason: Healthy
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-25T15:21:38Z"
      message: The feed is valid until 2026-12-26
      observedGeneration: 1
      reason: Verified
      status: "True"
      type: FeedReady
    - lastTransitionTime: "2026-12-25T15:21:52Z"
      message: v1.0.0 is the version that the spec names
      observedGeneration: 1
      reason: Newest
      status: "True"
      type: UpToDate
    feedSequence: 1798212153
    history:
    - action: Install
      finished: "2026-12-25T15:21:52Z"
      result: Succeeded
      started: "2026-12-25T15:21:38Z"
      to: v1.0.0
    images:
    - digest: sha256:92521fc3cbd964bdc9f584a991b89fddaa5754ed1cc96d6d42445338669c1305
      name: proxy
      repositories:
      - registry.test/tern/proxy
    namespace: tern
    observedGeneration: 1
    packages:
    - healthy: true
      managed: true
      name: core
      namespace: tern
      releaseName: tern-core
      version: 1.0.0
    product: tern
    summary: v1.0.0 is the version that the spec names
    tag: v1.0.0
    version: 1.0.0
kind: List
metadata:
  resourceVersion: ""
