{{- $installs := has "installation" .Values.controllers -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "operator.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway-operator
  labels: {{- include "operator.labels" . | nindent 4 }}
rules:
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  {{- if $installs }}
  - {apiGroups: [slipway.dev], resources: [installations], verbs: [get, list, watch, patch]}
  - {apiGroups: [slipway.dev], resources: [installations/status], verbs: [patch]}
  {{- end }}
  {{- if has "fleet" .Values.controllers }}
  - {apiGroups: [slipway.dev], resources: [installations], verbs: [create, update, delete]}
  - {apiGroups: [slipway.dev], resources: [fleets], verbs: [get, list, watch, patch]}
  - {apiGroups: [slipway.dev], resources: [fleets/status, fleets/finalizers], verbs: [update, patch]}
  {{- end }}
  {{- if has "versioncheck" .Values.controllers }}
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  - {apiGroups: [slipway.dev], resources: [installations], verbs: [list]}
  - {apiGroups: [slipway.dev], resources: [versionchecks], verbs: [get, list, watch]}
  - {apiGroups: [slipway.dev], resources: [versionchecks/status], verbs: [patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slipway-operator
  labels: {{- include "operator.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slipway-operator}
subjects: {{- include "operator.subjects" . | nindent 2 }}
{{- if and $installs .Values.rbac.clusterAdmin }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slipway-operator-admin
  labels: {{- include "operator.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: {{- include "operator.subjects" . | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "operator.metadata" . | nindent 2 }}
rules:
  # Leader election.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [slipway-operator], verbs: [get, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  {{- if $installs }}
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}
  # The watchdog of its own upgrade.
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, create, delete]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "operator.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: slipway-operator}
subjects: {{- include "operator.subjects" . | nindent 2 }}
