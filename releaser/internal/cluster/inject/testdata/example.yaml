# The product's core brings a sidecar.
apiVersion: slipway.dev/v1alpha1
kind: InjectorConfig
metadata: {name: tern-proxy}
spec:
  selector: {matchLabels: {tern.io/proxy: enabled}}
  installation: tern
  failurePolicy: Fail
  values: {logLevel: info, port: 4143}
  overrides: {logLevel: tern.io/log-level, port: tern.io/port}
  jsonPatch: |
    - op: add
      path: /spec/containers/-
      value:
        name: proxy
        image: {{ .Images.proxy }}
        args: ["--log-level={{ .Values.logLevel }}"]
        ports: [{containerPort: {{ .Values.port }}}]
---
# An add-on extends it.
apiVersion: slipway.dev/v1alpha1
kind: InjectorConfig
metadata: {name: tern-tracing}
spec:
  selector: {matchLabels: {tern.io/proxy: enabled}}
  priority: 10
  jsonPatch: |
    - op: add
      path: /spec/containers/name=proxy/env/-
      value: {name: TRACE_SERVICE, value: "{{ .Pod.metadata.labels.app }}.{{ .Namespace.metadata.name }}"}
