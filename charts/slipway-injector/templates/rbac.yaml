apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "slipway-injector.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "slipway-injector.clusterMetadata" . | nindent 2 }}
rules:
  - apiGroups: [slipway.dev]
    resources: [injectorconfigs, installations]
    verbs: [list, watch]
  - apiGroups: [slipway.dev]
    resources: [injectorconfigs/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # For the caBundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [slipway-injector]
    verbs: [list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "slipway-injector.clusterMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slipway-injector}
subjects:
  - {kind: ServiceAccount, name: slipway-injector, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "slipway-injector.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [slipway-injector]
    verbs: [list, watch, update]
  # To drop replicas that have gone from the configs' statuses.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "slipway-injector.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: slipway-injector}
subjects:
  - {kind: ServiceAccount, name: slipway-injector, namespace: {{ .Release.Namespace | quote }}}
