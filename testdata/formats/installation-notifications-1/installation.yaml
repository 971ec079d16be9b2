apiVersion: slipway.dev/v1alpha1
kind: Installation
metadata:
  annotations:
    slipway.dev/refresh: 4GVW44T5QEIHS4SCER7YQIUTXU
  creationTimestamp: "2026-12-31T06:50:09Z"
  generation: 3
  name: told
  resourceVersion: "291"
  uid: 6e2b6338-ecb4-4834-bffb-c91db0917a1b
spec:
  deletionPolicy: Keep
  feed:
    interval: 1h
    publicKeys:
    - |
      -----BEGIN PUBLIC KEY-----
      MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEc6CFG6So5kNvwjRDkv/GrEUx5jMT
      lCouHB2VY7IdtOe59ok3zQi/AwHAfrHfwLUMVRRFiAVcY1aEEaxWks6MfQ==
      -----END PUBLIC KEY-----
    url: http://127.0.0.1:41695/feed.json
  notifications:
    clusterName: eu
    notice: 2s
    receivers:
    - events:
      - UpgradeStarting
      - UpgradeRolledBack
      name: tarpit
      type: JSON
      urlFrom:
        secretName: webhook-tarpit
    - name: log
      type: JSON
      urlFrom:
        secretName: webhook-log
    - name: chat
      type: Slack
      urlFrom:
        secretName: webhook-chat
  upgrade:
    approved: v1.2.0
    mode: Approve
    timeout: 10m
    watchPeriod: 0s
  versionRange: '>=1.0.0'
status:
  appliedSettings: f430e673d93ac3f8
  available: v1.2.0
  channel: stable
  conditions:
  - lastTransitionTime: "2026-12-31T06:50:13Z"
    message: v1.1.0 is healthy
    observedGeneration: 3
    reason: Healthy
    status: "True"
    type: Ready
  - lastTransitionTime: "2026-12-31T06:50:10Z"
    message: The feed is valid until 2027-01-01
    observedGeneration: 3
    reason: Verified
    status: "True"
    type: FeedReady
  - lastTransitionTime: "2026-12-31T06:50:17Z"
    message: 'v1.2.0 waits, since its notice cannot be delivered to receiver log:
      it answers 503 Service Unavailable. The delivery is repeated.'
    observedGeneration: 3
    reason: NoticeUndelivered
    status: "False"
    type: UpToDate
  - lastTransitionTime: "2026-12-31T06:50:18Z"
    message: 'Receiver log fails (1 queued): it answers 503 Service Unavailable. The
      delivery is repeated.'
    observedGeneration: 3
    reason: DeliveryFailed
    status: "False"
    type: Notified
  feedSequence: 1798699816
  history:
  - action: Upgrade
    finished: "2026-12-31T06:50:13Z"
    from: v1.0.0
    result: Succeeded
    started: "2026-12-31T06:50:12Z"
    to: v1.1.0
  - action: Install
    finished: "2026-12-31T06:50:11Z"
    result: Succeeded
    started: "2026-12-31T06:50:10Z"
    to: v1.0.0
  images:
  - digest: sha256:7fbd210ebec11f65a97190ef900795c4b8da3805af3f5a1b8d1d272556b292ca
    name: proxy
    repositories:
    - registry.test/told/proxy
  namespace: told
  notifications:
    notices:
    - acceptedBy:
      - chat
      tag: v1.2.0
    queue:
    - cause: v1.2.0 is due, and starts no sooner than 2s after this notice
      id: 6f3058c463cc8a23
      next:
        command: kubectl patch installation told --type merge --patch '{"spec":{"suspend":true}}'
        purpose: To hold it back
      pending:
      - log
      summary: The upgrade to v1.2.0 is scheduled
      tag: v1.2.0
      time: "2026-12-31T06:50:18Z"
      type: UpgradeScheduled
    receivers:
    - name: tarpit
    - error: it answers 503 Service Unavailable. The delivery is repeated.
      lastDelivered: "2026-12-31T06:50:17Z"
      name: log
    - lastDelivered: "2026-12-31T06:50:18Z"
      name: chat
    reported:
    - state: v1.2.0
      topic: approval
    - state: v1.2.0
      topic: available
    sequence: 2
  observedGeneration: 3
  observedRefresh: 4GVW44T5QEIHS4SCER7YQIUTXU
  observedRetry: ""
  packages:
  - healthy: true
    name: core
    namespace: told
    releaseName: told-core
    version: 1.1.0
  product: told
  summary: 'v1.2.0 waits, since its notice cannot be delivered to receiver log: it
    answers 503 Service Unavailable. The delivery is repeated.'
  tag: v1.1.0
  version: 1.1.0
