{{- if and (has "fleet" .Values.controllers) (not (has "installation" .Values.controllers)) }}
{{- fail "A Fleet works through Installations: add installation to controllers." }}
{{- end }}
{{- $trust := or .Values.caBundle .Values.allowedKeys }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "operator.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # The old pod stays until the new one is ready, and so can undo an upgrade to one that crashes.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "operator.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "operator.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        checksum/trust: {{ list .Values.caBundle .Values.allowedKeys | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: slipway-operator
      priorityClassName: {{ .Values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        - {{ merge (dict) . (dict "labelSelector" (dict "matchLabels" (include "operator.selector" $ | fromYaml))) | toJson }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 45
      containers:
        - name: operator
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --controllers={{ join "," .Values.controllers }}
            - --helm-release={{ .Release.Name }}
            - --metrics-address=:8080
            - --probe-address=:8081
            - --max-operations={{ .Values.maxOperations }}
            - --health-interval={{ .Values.healthInterval }}
            - --allow-kubeconfig-exec={{ .Values.kubeconfigs.allowExec }}
            - --allow-kubeconfig-files={{ .Values.kubeconfigs.allowFiles }}
            {{- with .Values.defaultServiceAccount }}
            - {{ print "--default-service-account=" . | quote }}
            {{- end }}
            {{- range .Values.allowedFeeds }}
            - {{ print "--allowed-feed=" . | quote }}
            {{- end }}
            {{- range .Values.plainHTTP }}
            - {{ print "--plain-http=" . | quote }}
            {{- end }}
            {{- if .Values.allowedKeys }}
            - --allowed-keys=/etc/slipway/keys.pem
            {{- end }}
            {{- if .Values.caBundle }}
            - --ca-file=/etc/slipway/ca.pem
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            {{- with .Values.proxy.url }}
            - {name: HTTPS_PROXY, value: {{ quote . }}}
            - {name: HTTP_PROXY, value: {{ quote . }}}
            - {name: NO_PROXY, value: {{ concat (list "$(KUBERNETES_SERVICE_HOST)" ".svc" ".cluster.local") $.Values.proxy.noProxy | join "," | quote }}}
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 3
            timeoutSeconds: 3
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            {{- if $trust }}
            - {name: trust, mountPath: /etc/slipway, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- if $trust }}
        - {name: trust, configMap: {name: slipway-operator}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- if $trust }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "operator.metadata" . | nindent 2 }}
data:
  ca.pem: {{ .Values.caBundle | quote }}
  keys.pem: {{ join "\n" .Values.allowedKeys | quote }}
{{- end }}
