# With no readiness probe, a pod that crashes is "ready" for a moment first.
apiVersion: apps/v1
kind: Deployment
metadata: {name: server}
spec:
  selector: {matchLabels: {app: server}}
  template:
    metadata: {labels: {app: server}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - {name: app, image: {{ .Values.server.image | default .Values.image | quote }}, args: [{{ .Values.server.mode }}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: test
  annotations: {helm.sh/hook: test, helm.sh/hook-delete-policy: "hook-succeeded,hook-failed"}
spec:
  restartPolicy: Never
  containers:
    - {name: app, image: {{ .Values.test.image | default .Values.image | quote }}, args: [{{ .Values.test.mode }}]}
