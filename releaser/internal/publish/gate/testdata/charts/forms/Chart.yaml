apiVersion: v2
name: forms
version: 1.0.0
