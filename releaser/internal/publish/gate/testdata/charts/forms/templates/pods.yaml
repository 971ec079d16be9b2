# A pod for each pull policy, with a container for each way to name the image.
{{- range list "Always" "IfNotPresent" "Never" }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ lower . }}
  labels: {role: form}
spec:
  containers:
  {{- $policy := . }}
  {{- range $name, $image := $.Values.references }}
    - {name: {{ $name }}, image: {{ quote $image }}, imagePullPolicy: {{ $policy }}, args: [serve]}
  {{- end }}
{{- end }}
