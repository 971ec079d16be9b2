# More than one replica brings a PodDisruptionBudget, and spreads them over nodes and zones.
replicas: 3
failurePolicy: Fail
resources:
  requests: {cpu: 100m, memory: 128Mi}
