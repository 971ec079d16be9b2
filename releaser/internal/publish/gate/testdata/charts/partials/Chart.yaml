apiVersion: v2
name: partials
version: 1.0.0
type: library
