apiVersion: v1
kind: Pod
metadata:
  generateName: web-
  labels: {app: web, pod-template-hash: 5d4f}
  annotations:
    slipway.dev/injected: core
    slipway.dev/injected-marks: 9a6a2594;5c4695fa
spec:
  dnsPolicy: ClusterFirst
  containers:
    - {name: another-webhooks, image: other}
    - {name: app, image: mirror/app, args: [-v], imagePullPolicy: Always}
    - {name: proxy, image: mirror/old-proxy, imagePullPolicy: Always}
