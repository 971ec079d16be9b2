apiVersion: tern.test/v1
kind: Route
metadata: {name: needs-the-crds}
{{- range list "Deployment" "StatefulSet" "DaemonSet" }}
---
apiVersion: apps/v1
kind: {{ . }}
metadata: {name: {{ lower . }}}
spec:
  selector: {matchLabels: {app: {{ lower . }}}}
  template:
    metadata: {labels: {app: {{ lower . }}}}
    spec:
      tolerations: [{operator: Exists}]
      containers: [{name: app, image: {{ quote $.Values.references.both }}, args: [serve]}]
      # The Secret comes from the gate's setup.
      volumes: [{name: licence, secret: {secretName: licence}}]
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: pre-install}
spec:
  ttlSecondsAfterFinished: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: app, image: {{ quote .Values.references.both }}, args: [succeed]}]
---
apiVersion: v1
kind: Pod
metadata:
  name: test
  annotations: {helm.sh/hook: test}
spec:
  restartPolicy: Never
  containers: [{name: app, image: {{ quote .Values.references.tag }}, args: [succeed]}]
