image:
  repository: slipway-operator # set by each release
  tag: dev
  pullPolicy: IfNotPresent
imagePullSecrets: []

# With [versioncheck] alone, the operator can only read nodes and report.
controllers: [installation, fleet, versioncheck]

rbac:
  # Installing any chart takes cluster-admin. Without it, the operator may only
  # impersonate the service accounts of its own namespace.
  clusterAdmin: true
# Impersonated for an Installation of this cluster that names none.
defaultServiceAccount: ""

# If not empty, a feed must be at or below one of these URLs.
allowedFeeds: []
# If not empty, a spec may name only these PEM public keys.
allowedKeys: []
# Hosts that serve a feed or charts without TLS.
plainHTTP: []
# PEM certificates to trust besides the system's.
caBundle: ""
proxy:
  url: ""
  # Reached directly, besides the API server and the cluster's services.
  noProxy: []

# What a kubeconfig in a Secret may do in the operator's pod.
kubeconfigs:
  allowExec: false
  allowFiles: false

# How many control planes may be changed, rolled back or dry-run at once.
maxOperations: 10
# The time between two checks of a product's health and drift.
healthInterval: 5m

metrics:
  # Makes a Service for the port `metrics`, which has no authentication.
  service: true
  # These two need the CRDs of the Prometheus Operator. Its Prometheus selects them by their labels.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 1m
  prometheusRule:
    enabled: false
    labels: {}
    # Added to each alert, for routing.
    alertLabels: {}
    # The names of alerts to leave out.
    disabled: []

replicas: 1
podDisruptionBudget: false
resources:
  requests: {cpu: 50m, memory: 128Mi}
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
# The pod's label selector is filled in.
topologySpreadConstraints: []
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
