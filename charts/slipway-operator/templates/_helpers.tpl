{{- define "operator.selector" -}}
app.kubernetes.io/name: slipway-operator
{{- end }}

{{- define "operator.labels" -}}
{{ include "operator.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/part-of: slipway
{{- end }}

{{/* The names are fixed, because a cluster has one operator. */}}
{{- define "operator.metadata" -}}
name: slipway-operator
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "operator.labels" . | nindent 2 }}
{{- end }}

{{- define "operator.subjects" -}}
- {kind: ServiceAccount, name: slipway-operator, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
