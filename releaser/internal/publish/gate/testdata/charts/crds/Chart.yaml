apiVersion: v2
name: crds
version: 1.0.0
