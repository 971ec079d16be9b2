apiVersion: v2
name: single
version: 1.0.0
