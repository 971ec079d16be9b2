---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: versionchecks.slipway.dev
spec:
  group: slipway.dev
  names:
    categories:
    - slipway
    kind: VersionCheck
    listKind: VersionCheckList
    plural: versionchecks
    singular: versioncheck
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.controlPlane.version
      name: Version
      type: string
    - jsonPath: .status.latest
      name: Latest
      type: string
    - jsonPath: .status.lastSuccessTime
      name: Checked
      type: date
    - jsonPath: .status.nextCheckTime
      name: Next
      priority: 1
      type: string
    - jsonPath: .spec.url
      name: URL
      priority: 1
      type: string
    - jsonPath: .status.summary
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A VersionCheck compares the cluster with the latest release of
          Kubernetes, on a schedule. It upgrades nothing.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: A VersionCheckSpec says whom to ask, and when.
            properties:
              channel:
                description: The channel of a version.json or a feed. The default
                  is the feed's own, the only one, or stable.
                maxLength: 100
                type: string
              jitter:
                default: 60m
                description: How far a check may lie before or after its scheduled
                  time. At most a day.
                maxLength: 40
                minLength: 2
                pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                type: string
              publicKeys:
                description: The PEM keys that may sign the feed. With them, nothing
                  but a signed feed is accepted.
                items:
                  maxLength: 8192
                  type: string
                maxItems: 10
                type: array
              schedule:
                default: 0 0 * * SUN
                description: 'When to check: the five fields of cron. A new or changed
                  VersionCheck also runs at once.'
                maxLength: 200
                type: string
              suspend:
                description: Stops all requests, and clears the result.
                type: boolean
              timeZone:
                description: An IANA name such as Europe/Berlin. The default is UTC.
                maxLength: 100
                type: string
              url:
                default: https://dl.k8s.io/release/stable.txt
                description: 'The endpoint that names the latest version: a plain
                  version, a version.json or a signed feed.'
                maxLength: 2048
                type: string
                x-kubernetes-validations:
                - message: must be an https URL, such as https://dl.k8s.io/release/stable.txt
                  rule: self.startsWith('https://') || self.startsWith('http://')
                    || self.startsWith('oci://')
            type: object
          status:
            default:
              observedGeneration: -1
            description: A VersionCheckStatus holds the last check's result, and the
              time of the next.
            properties:
              conditions:
                description: Ready says whether the last check worked, and UpToDate
                  what it found.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              controlPlane:
                description: A ControlPlaneVersion is the API server's version.
                properties:
                  address:
                    type: string
                  status:
                    description: A Freshness says how a version compares with the
                      latest.
                    type: string
                  version:
                    type: string
                required:
                - status
                - version
                type: object
              feedSequence:
                description: The highest sequence number seen since the spec last
                  changed, if the endpoint is a signed feed.
                format: int64
                type: integer
              kubelets:
                description: The nodes, counted by version, lowest first.
                items:
                  description: A KubeletVersion counts the nodes that run one version.
                  properties:
                    nodes:
                      format: int32
                      type: integer
                    skew:
                      description: How the version breaks Kubernetes' skew policy,
                        if it does.
                      type: string
                    status:
                      description: A Freshness says how a version compares with the
                        latest.
                      type: string
                    version:
                      type: string
                  required:
                  - nodes
                  - status
                  - version
                  type: object
                type: array
              lastSuccessTime:
                format: date-time
                type: string
              latest:
                description: The version that the endpoint names.
                type: string
              latestPatch:
                description: The newest patch of the control plane's minor version,
                  if the endpoint tells.
                type: string
              nextCheckTime:
                format: date-time
                type: string
              observedGeneration:
                format: int64
                type: integer
              observedRefresh:
                description: The value of the annotation slipway.dev/refresh that
                  was last acted on.
                type: string
              products:
                items:
                  description: A ProductVersion compares a product that Slipway installed
                    with its feed.
                  properties:
                    available:
                      description: The channel's head, if it is above the installed
                        release.
                      type: string
                    breaking:
                      description: A release up to the available one is marked breaking.
                      type: boolean
                    channel:
                      type: string
                    feed:
                      type: string
                    feedError:
                      description: Why the feed could not be read.
                      type: string
                    irreversible:
                      description: A release up to the available one is marked irreversible.
                      type: boolean
                    name:
                      type: string
                    namespace:
                      type: string
                    security:
                      description: A release up to the available one is marked security.
                      type: boolean
                    status:
                      description: A Freshness says how a version compares with the
                        latest.
                      type: string
                    tag:
                      description: The installed release.
                      type: string
                    withdrawn:
                      description: Why the installed release was withdrawn, if it
                        was.
                      type: string
                  required:
                  - name
                  - namespace
                  - status
                  - tag
                  type: object
                type: array
              summary:
                description: The result, or the failure, in one line.
                type: string
              warnings:
                description: What could not be looked at.
                items:
                  type: string
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
