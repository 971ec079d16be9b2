{{/*
A cluster has one injector. Every object is named slipway-injector, whatever the
release's name: the program and the install engine find them by it.
*/}}
{{- define "slipway-injector.selector" -}}
app.kubernetes.io/name: slipway-injector
{{- end }}

{{- define "slipway-injector.labels" -}}
{{ include "slipway-injector.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/part-of: slipway
{{- end }}

{{- define "slipway-injector.clusterMetadata" -}}
name: slipway-injector
labels:
  {{- include "slipway-injector.labels" . | nindent 2 }}
{{- end }}

{{- define "slipway-injector.metadata" -}}
{{ include "slipway-injector.clusterMetadata" . }}
namespace: {{ .Release.Namespace | quote }}
{{- end }}
