{{- $monitor := .Values.metrics.serviceMonitor | default dict }}
{{- $rule := .Values.metrics.prometheusRule | default dict }}
{{- $metadata := include "operator.metadata" . | fromYaml }}
{{- if $monitor.enabled }}
{{- if not .Values.metrics.service }}
{{- fail "A ServiceMonitor needs the Service: set metrics.service to true." }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ merge (deepCopy $metadata) (dict "labels" ($monitor.labels | default dict)) | toJson }}
spec:
  selector:
    matchLabels: {{- include "operator.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ $monitor.interval | default "1m" | quote }}}
{{- end }}
{{- if $rule.enabled }}
{{- $group := first (.Files.Get "alerts.yaml" | fromYaml).groups }}
{{- $disabled := $rule.disabled | default list }}
{{- $names := list }}
{{- $alerts := list }}
{{- range $group.rules }}
{{- $names = append $names .alert }}
{{- /* Only with the chart's ServiceMonitor is the job's name known. */}}
{{- if and (not (has .alert $disabled)) (or $monitor.enabled (ne .alert "SlipwayOperatorDown")) }}
{{- $alerts = append $alerts (set . "labels" (merge (dict) ($rule.alertLabels | default dict) .labels)) }}
{{- end }}
{{- end }}
{{- range $disabled }}
{{- if not (has . $names) }}
{{- fail (printf "metrics.prometheusRule.disabled names %s, which is no alert: choose from %s." . (join ", " $names)) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ merge (deepCopy $metadata) (dict "labels" ($rule.labels | default dict)) | toJson }}
spec:
  groups:
    - name: {{ $group.name }}
      rules: {{- toYaml $alerts | nindent 8 }}
{{- end }}
