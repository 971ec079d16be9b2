apiVersion: v2
name: slipway-crds
description: The Kubernetes kinds of Slipway
version: 0.0.0
kubeVersion: ">=1.30.0-0"
