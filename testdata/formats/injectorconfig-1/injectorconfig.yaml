apiVersion: slipway.dev/v1alpha1
kind: InjectorConfig
metadata:
  creationTimestamp: "2026-12-25T15:20:37Z"
  generation: 1
  name: tern-proxy
  resourceVersion: "263"
  uid: bc684cb5-3d3a-4b9a-90c8-e889fd26bd19
spec:
  failurePolicy: Fail
  installation: tern
  jsonPatch: |
    - op: add
      path: /spec/containers/-
      value:
        name: proxy
        image: {{ .Images.proxy }}
        args: ["--log-level={{ .Values.logLevel }}"]
        ports: [{containerPort: {{ .Values.port }}}]
  overrides:
    logLevel: tern.io/log-level
    port: tern.io/port
  priority: 0
  selector:
    matchLabels:
      tern.io/proxy: enabled
  values:
    logLevel: info
    port: 4143
status:
  conditions:
  - lastTransitionTime: "2026-12-25T15:20:37Z"
    message: ""
    observedGeneration: 1
    reason: Loaded
    status: "True"
    type: Ready
  observedGeneration: 1
  replicas:
  - name: first
    observedGeneration: 1
  - name: second
    observedGeneration: 1
