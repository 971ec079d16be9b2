apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: routes.tern.test}
spec:
  group: tern.test
  scope: Namespaced
  names: {kind: Route, plural: routes}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
