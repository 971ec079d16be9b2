apiVersion: v2
name: slipway-injector
description: The webhook that applies InjectorConfigs to new pods
version: 0.0.0
appVersion: devel
kubeVersion: ">=1.30.0-0"
