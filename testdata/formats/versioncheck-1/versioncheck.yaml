apiVersion: slipway.dev/v1alpha1
kind: VersionCheck
metadata:
  annotations:
    slipway.dev/refresh: ZDA5RCCNXFVNF6IO62VEHWB6UO
  creationTimestamp: "2026-12-25T15:17:15Z"
  generation: 4
  labels:
    wake: VRBLAWFSP5NAR7PPDY7XH5X2L5
  name: default
  resourceVersion: "270"
  uid: ef9d3711-a656-4d00-b4c4-e0a75398d621
spec:
  channel: ""
  jitter: 0s
  publicKeys: []
  schedule: 0 0 * * SUN
  suspend: false
  timeZone: Asia/Tokyo
  url: http://127.0.0.1:45573/release/stable.txt
status:
  conditions:
  - lastTransitionTime: "2027-01-21T00:01:00Z"
    message: Kubernetes v1.35.1 is available (the control plane runs v1.34.3); the
      patch v1.34.99 is available; 2 nodes are outside the skew policy; tern v2.0.0
      is withdrawn; tern v2.1.0 is available, with a security fix
    observedGeneration: 4
    reason: Checked
    status: "True"
    type: Ready
  - lastTransitionTime: "2027-02-04T00:00:00Z"
    message: Kubernetes v1.35.1 is available (the control plane runs v1.34.3); the
      patch v1.34.99 is available; 2 nodes are outside the skew policy; tern v2.0.0
      is withdrawn; tern v2.1.0 is available, with a security fix
    observedGeneration: 4
    reason: NeedsUpdate
    status: "False"
    type: UpToDate
  controlPlane:
    address: https://127.0.0.1:39051
    status: Needs Update
    version: v1.34.3
  kubelets:
  - nodes: 1
    status: Unknown
    version: ""
  - nodes: 1
    skew: 4 minor versions behind the control plane, and 3 are allowed
    status: Needs Update
    version: v1.30.1-eks-3025e55
  - nodes: 1
    status: Needs Update
    version: v1.33.5-gke.2392000
  - nodes: 1
    status: Needs Update
    version: v1.34.3
  - nodes: 1
    skew: newer than the control plane
    status: Up To Date
    version: v1.35.2+k3s1
  lastSuccessTime: "2026-12-25T15:17:37Z"
  latest: v1.35.1
  latestPatch: v1.34.99
  nextCheckTime: "2026-12-26T15:00:00Z"
  observedGeneration: 4
  observedRefresh: ZDA5RCCNXFVNF6IO62VEHWB6UO
  products:
  - available: v2.1.0
    channel: stable
    feed: http://127.0.0.1:45573/tern.json
    name: tern
    namespace: default
    security: true
    status: Needs Update
    tag: v2.0.0
    withdrawn: it loses routes
  summary: Kubernetes v1.35.1 is available (the control plane runs v1.34.3); the patch
    v1.34.99 is available; 2 nodes are outside the skew policy; tern v2.0.0 is withdrawn;
    tern v2.1.0 is available, with a security fix
