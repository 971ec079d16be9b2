---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: fleets.slipway.dev
spec:
  group: slipway.dev
  names:
    categories:
    - slipway
    kind: Fleet
    listKind: FleetList
    plural: fleets
    singular: fleet
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.tag
      name: Tag
      type: string
    - jsonPath: .status.rollout.to.tag
      name: Target
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.available
      name: Available
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.overview
      name: Clusters
      type: string
    - jsonPath: .status.summary
      name: Status
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Fleet rolls one product across clusters in waves, through an
          Installation for each.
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
            description: A FleetSpec says what runs on which clusters, and in which
              order it changes.
            properties:
              notifications:
                description: The webhooks that are told of rollouts and failures,
                  once for each wave.
                properties:
                  clusterName:
                    description: Names the cluster in each message, for receivers
                      that several clusters share.
                    maxLength: 100
                    type: string
                  notice:
                    description: |-
                      How long an upgrade waits after every receiver of UpgradeScheduled has accepted that event.
                      A first install, a rollback and the way off a withdrawn release do not wait.
                    maxLength: 40
                    minLength: 2
                    pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                    type: string
                  receivers:
                    description: The webhooks to post to.
                    items:
                      description: A Receiver is one webhook.
                      properties:
                        events:
                          description: The events to post. The default is all.
                          items:
                            description: An EventType says what a notification is
                              about.
                            enum:
                            - UpgradeAvailable
                            - ApprovalRequired
                            - UpgradeScheduled
                            - UpgradeStarting
                            - UpgradeSucceeded
                            - UpgradeRolledBack
                            - UpgradeFailed
                            - ReleaseWithdrawn
                            - FeedStalled
                            - Stalled
                            type: string
                          maxItems: 20
                          minItems: 1
                          type: array
                        name:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        type:
                          description: Slack posts a message for people, and JSON
                            an object for programs.
                          enum:
                          - Slack
                          - JSON
                          type: string
                        urlFrom:
                          description: The Secret that holds the webhook's URL, by
                            default under the key url.
                          properties:
                            key:
                              description: 'The default depends on the use: values.yaml
                                for values, value for a kubeconfig, url for a webhook.'
                              maxLength: 253
                              type: string
                            secretName:
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - secretName
                          type: object
                      required:
                      - name
                      - type
                      - urlFrom
                      type: object
                    maxItems: 10
                    minItems: 1
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                required:
                - receivers
                type: object
                x-kubernetes-validations:
                - message: notice needs a receiver that takes the event UpgradeScheduled
                  rule: '!has(self.notice) || self.receivers.exists(r, !has(r.events)
                    || ''UpgradeScheduled'' in r.events)'
              onFailure:
                default: Halt
                description: |-
                  What becomes of the upgraded clusters when one fails: they stay (Halt), or return in reverse order (RollBack).
                  They always stay on a release that is marked irreversible.
                enum:
                - Halt
                - RollBack
                type: string
              overrides:
                description: Where some clusters differ from the template. Later entries
                  win.
                items:
                  description: An Override changes the template for some clusters.
                    One that matches no cluster stalls the Fleet.
                  properties:
                    cluster:
                      description: The name of a cluster's Secret.
                      maxLength: 253
                      type: string
                    dataPlane:
                      description: In place of the template's.
                      properties:
                        maxConcurrent:
                          default: 1
                          description: How many workloads restart at a time.
                          format: int32
                          maximum: 1000
                          minimum: 1
                          type: integer
                        namespaceSelector:
                          description: The namespaces that opt in. An empty selector,
                            {}, selects all.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                        selector:
                          description: Narrows the workloads, by their own labels.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                      required:
                      - namespaceSelector
                      type: object
                    packages:
                      description: |-
                        Added to the template's, or merged over the one of the same name.
                        If the template lists none, they are added to the release's default packages.
                      items:
                        description: A Package is one chart of the product, with its
                          settings.
                        properties:
                          dropUnlistedValues:
                            description: |-
                              Lets values and valuesFrom replace the values of an adopted package although they lack some of its keys.
                              Without it the Installation stalls, and names those keys.
                            type: boolean
                          ha:
                            description: Puts the chart's values-ha.yaml under the
                              values.
                            type: boolean
                          name:
                            description: The package's name in the feed.
                            maxLength: 63
                            minLength: 1
                            type: string
                          namespace:
                            description: The Helm release's namespace, in place of
                              the feed's. An installed package cannot move.
                            maxLength: 63
                            type: string
                          releaseName:
                            description: The Helm release's name, in place of the
                              feed's. An installed package cannot be renamed.
                            maxLength: 53
                            type: string
                          values:
                            description: Values over those of valuesFrom. An adopted
                              package with neither keeps the values that it has.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          valuesFrom:
                            description: YAML values from Secrets, merged in order.
                            items:
                              description: A SecretKey is one key of a Secret in the
                                operator's namespace.
                              properties:
                                key:
                                  description: 'The default depends on the use: values.yaml
                                    for values, value for a kubeconfig, url for a
                                    webhook.'
                                  maxLength: 253
                                  type: string
                                secretName:
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - secretName
                              type: object
                            maxItems: 20
                            type: array
                        required:
                        - name
                        type: object
                      maxItems: 100
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    selector:
                      description: Selects clusters by their Secrets' labels.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    serviceAccountName:
                      description: In place of the template's.
                      maxLength: 253
                      type: string
                    validation:
                      description: In place of the template's.
                      properties:
                        delay:
                          description: How long to wait before the first sample, so
                            that a range such as [1m] holds only the new release.
                          maxLength: 40
                          minLength: 2
                          pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                          type: string
                        interval:
                          default: 30s
                          description: The time between two samples.
                          maxLength: 40
                          minLength: 2
                          pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                          type: string
                          x-kubernetes-validations:
                          - message: must be above zero, such as 30s
                            rule: self.matches('[1-9]')
                        period:
                          default: 5m
                          description: How long the upgraded product is observed.
                          maxLength: 40
                          minLength: 2
                          pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                          type: string
                        probes:
                          description: HTTP requests that must succeed.
                          items:
                            description: A Probe is a GET request. Redirects are not
                              followed.
                            properties:
                              caBundle:
                                description: PEM certificates to trust besides the
                                  system's.
                                maxLength: 65536
                                type: string
                              contains:
                                description: Text that the body must contain.
                                maxLength: 1024
                                type: string
                              name:
                                maxLength: 63
                                minLength: 1
                                type: string
                              secretName:
                                description: A Secret in the operator's namespace
                                  with the key token, or with username and password.
                                maxLength: 253
                                type: string
                              service:
                                description: A Service of the managed cluster, reached
                                  through its API server.
                                properties:
                                  name:
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  path:
                                    description: What a probe asks for, such as /ready?full=1,
                                      or the prefix of Prometheus's API.
                                    maxLength: 1024
                                    pattern: ^/
                                    type: string
                                  port:
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: The port's number or name.
                                    x-kubernetes-int-or-string: true
                                  scheme:
                                    description: The default is http.
                                    enum:
                                    - http
                                    - https
                                    type: string
                                required:
                                - name
                                - namespace
                                - port
                                type: object
                              status:
                                description: The status that the answer must have.
                                  The default is any from 200 to 299.
                                format: int32
                                maximum: 599
                                minimum: 200
                                type: integer
                              timeout:
                                description: How long an answer may take. The default
                                  is 10s, and the most is 1m.
                                maxLength: 40
                                minLength: 2
                                pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                                type: string
                              url:
                                description: An address that the operator can reach.
                                maxLength: 2048
                                type: string
                                x-kubernetes-validations:
                                - message: must be an http or https URL without credentials;
                                    put those in a Secret, and set secretName
                                  rule: (self.startsWith('http://') || self.startsWith('https://'))
                                    && !self.matches('//[^/]*@')
                            required:
                            - name
                            type: object
                            x-kubernetes-validations:
                            - message: set either url or service
                              rule: has(self.url) != has(self.service)
                            - message: 'secretName and caBundle need url: the API
                                server''s proxy passes on no credentials and checks
                                no certificate'
                              rule: '!has(self.service) || !(has(self.secretName)
                                || has(self.caBundle))'
                          maxItems: 20
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        prometheus:
                          description: 'The server that answers the queries: Prometheus,
                            or another with its HTTP API.'
                          properties:
                            caBundle:
                              description: PEM certificates to trust besides the system's.
                              maxLength: 65536
                              type: string
                            secretName:
                              description: A Secret in the operator's namespace with
                                the key token, or with username and password.
                              maxLength: 253
                              type: string
                            service:
                              description: A Service of the managed cluster, reached
                                through its API server.
                              properties:
                                name:
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                                namespace:
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                                path:
                                  description: What a probe asks for, such as /ready?full=1,
                                    or the prefix of Prometheus's API.
                                  maxLength: 1024
                                  pattern: ^/
                                  type: string
                                port:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: The port's number or name.
                                  x-kubernetes-int-or-string: true
                                scheme:
                                  description: The default is http.
                                  enum:
                                  - http
                                  - https
                                  type: string
                              required:
                              - name
                              - namespace
                              - port
                              type: object
                            timeout:
                              description: How long an answer may take. The default
                                is 10s, and the most is 1m.
                              maxLength: 40
                              minLength: 2
                              pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                              type: string
                            url:
                              description: An address that the operator can reach.
                              maxLength: 2048
                              type: string
                              x-kubernetes-validations:
                              - message: must be an http or https URL without credentials;
                                  put those in a Secret, and set secretName
                                rule: (self.startsWith('http://') || self.startsWith('https://'))
                                  && !self.matches('//[^/]*@')
                          type: object
                          x-kubernetes-validations:
                          - message: set either url or service
                            rule: has(self.url) != has(self.service)
                          - message: 'secretName and caBundle need url: the API server''s
                              proxy passes on no credentials and checks no certificate'
                            rule: '!has(self.service) || !(has(self.secretName) ||
                              has(self.caBundle))'
                        queries:
                          description: Measurements that must stay within limits.
                          items:
                            description: |-
                              A Query is a measurement with its limits. Every series of the result must keep
                              all of them. An empty result, and a value that is not a finite number, keep none.
                            properties:
                              baseline:
                                description: Limits that are relative to the value
                                  before the upgrade.
                                properties:
                                  maxDecreasePercent:
                                    minimum: 0
                                    type: number
                                  maxIncreasePercent:
                                    minimum: 0
                                    type: number
                                  tolerance:
                                    description: A change that is allowed on top of
                                      the percentage, in the query's unit. It gives
                                      room to a baseline of zero.
                                    minimum: 0
                                    type: number
                                type: object
                                x-kubernetes-validations:
                                - message: set maxIncreasePercent or maxDecreasePercent
                                  rule: has(self.maxIncreasePercent) || has(self.maxDecreasePercent)
                              max:
                                description: The highest value that passes.
                                type: number
                              min:
                                description: The lowest value that passes.
                                type: number
                              name:
                                maxLength: 63
                                minLength: 1
                                type: string
                              query:
                                description: PromQL that gives an instant vector or
                                  a scalar.
                                maxLength: 8192
                                minLength: 1
                                type: string
                            required:
                            - name
                            - query
                            type: object
                            x-kubernetes-validations:
                            - message: set min, max or baseline
                              rule: has(self.min) || has(self.max) || has(self.baseline)
                            - message: min must not be above max
                              rule: '!has(self.min) || !has(self.max) || self.min
                                <= self.max'
                          maxItems: 20
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        toleratedFailures:
                          description: How many bad samples each probe and query may
                            have. Its last sample must be good in any case.
                          format: int32
                          maximum: 1000
                          minimum: 0
                          type: integer
                      type: object
                      x-kubernetes-validations:
                      - message: queries need a server; set prometheus.url or prometheus.service
                        rule: '!has(self.queries) || size(self.queries) == 0 || has(self.prometheus)'
                    windows:
                      description: In place of the template's upgrade.windows.
                      items:
                        description: A Window is a recurring stretch of time.
                        properties:
                          duration:
                            description: How long it stays open.
                            maxLength: 40
                            minLength: 2
                            pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                            type: string
                          schedule:
                            description: 'When it opens: the five fields of cron,
                              such as "0 2 * * SAT".'
                            maxLength: 200
                            pattern: ^\s*([^\s=]+\s+){4}[^\s=]+\s*$
                            type: string
                          timeZone:
                            description: An IANA name such as Europe/Berlin. The default
                              is UTC.
                            maxLength: 100
                            type: string
                        required:
                        - duration
                        - schedule
                        type: object
                      maxItems: 20
                      type: array
                  type: object
                  x-kubernetes-validations:
                  - message: set cluster or selector
                    rule: has(self.cluster) != has(self.selector)
                maxItems: 250
                type: array
              suspend:
                description: Starts no further change on any cluster.
                type: boolean
              template:
                description: Each cluster's Installation. Its mode, range, soak and
                  approval choose the release of the whole fleet.
                properties:
                  channel:
                    description: The channel to follow. The default is the installed
                      one, else the feed's default.
                    maxLength: 100
                    type: string
                  dataPlane:
                    description: The workloads outside the charts that run the product's
                      images, such as sidecars.
                    properties:
                      maxConcurrent:
                        default: 1
                        description: How many workloads restart at a time.
                        format: int32
                        maximum: 1000
                        minimum: 1
                        type: integer
                      namespaceSelector:
                        description: The namespaces that opt in. An empty selector,
                          {}, selects all.
                        properties:
                          matchExpressions:
                            description: matchExpressions is a list of label selector
                              requirements. The requirements are ANDed.
                            items:
                              description: |-
                                A label selector requirement is a selector that contains values, a key, and an operator that
                                relates the key and values.
                              properties:
                                key:
                                  description: key is the label key that the selector
                                    applies to.
                                  type: string
                                operator:
                                  description: |-
                                    operator represents a key's relationship to a set of values.
                                    Valid operators are In, NotIn, Exists and DoesNotExist.
                                  type: string
                                values:
                                  description: |-
                                    values is an array of string values. If the operator is In or NotIn,
                                    the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                    the values array must be empty. This array is replaced during a strategic
                                    merge patch.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: |-
                              matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                              map is equivalent to an element of matchExpressions, whose key field is "key", the
                              operator is "In", and the values array contains only "value". The requirements are ANDed.
                            type: object
                        type: object
                        x-kubernetes-map-type: atomic
                      selector:
                        description: Narrows the workloads, by their own labels.
                        properties:
                          matchExpressions:
                            description: matchExpressions is a list of label selector
                              requirements. The requirements are ANDed.
                            items:
                              description: |-
                                A label selector requirement is a selector that contains values, a key, and an operator that
                                relates the key and values.
                              properties:
                                key:
                                  description: key is the label key that the selector
                                    applies to.
                                  type: string
                                operator:
                                  description: |-
                                    operator represents a key's relationship to a set of values.
                                    Valid operators are In, NotIn, Exists and DoesNotExist.
                                  type: string
                                values:
                                  description: |-
                                    values is an array of string values. If the operator is In or NotIn,
                                    the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                    the values array must be empty. This array is replaced during a strategic
                                    merge patch.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: |-
                              matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                              map is equivalent to an element of matchExpressions, whose key field is "key", the
                              operator is "In", and the values array contains only "value". The requirements are ANDed.
                            type: object
                        type: object
                        x-kubernetes-map-type: atomic
                    required:
                    - namespaceSelector
                    type: object
                  deletionPolicy:
                    default: Keep
                    description: What deleting the Installation does to the product.
                      CRDs and volumes always stay.
                    enum:
                    - Keep
                    - Uninstall
                    type: string
                  drift:
                    description: |-
                      What happens when live objects or values differ from the release and the spec.
                      Report, the default, names them in the status. Repair also restores them.
                    enum:
                    - Report
                    - Repair
                    type: string
                  feed:
                    description: Where the product's releases are listed.
                    properties:
                      acceptExpired:
                        description: |-
                          Accepts a feed at an oci:// address that has expired on its way in, and so may not know of a withdrawal.
                          One that is older than a feed seen before is still refused.
                        type: boolean
                      caBundle:
                        description: PEM certificates to trust besides the system's,
                          for the feed and the charts.
                        maxLength: 65536
                        type: string
                      interval:
                        default: 1h
                        description: How often the feed is read, give or take a tenth.
                        maxLength: 40
                        minLength: 2
                        pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                        type: string
                      loginSecretName:
                        description: A Secret with the keys username and password.
                          They are sent to the feed's host, for the feed and the charts
                          there, and to no other.
                        maxLength: 253
                        type: string
                      mirrors:
                        description: Places to ask for a chart first, each written
                          as for slipway install --mirror.
                        items:
                          maxLength: 2048
                          type: string
                        maxItems: 10
                        type: array
                      publicKeys:
                        description: The PEM keys that may sign the feed, such as
                          the project's cosign.pub. Their successors are followed.
                        items:
                          maxLength: 8192
                          type: string
                        maxItems: 10
                        minItems: 1
                        type: array
                        x-kubernetes-validations:
                        - message: each must be a PEM public key, such as the content
                            of cosign.pub
                          rule: self.all(k, k.contains('BEGIN PUBLIC KEY'))
                      registrySecretName:
                        description: A Secret of type kubernetes.io/dockerconfigjson,
                          for a feed or charts in a private registry.
                        maxLength: 253
                        type: string
                      url:
                        description: |-
                          An https URL, or oci://REGISTRY/PREFIX/PROJECT for a registry that slipway bundle push has filled.
                          Charts and images then come from that registry too.
                        maxLength: 2048
                        type: string
                        x-kubernetes-validations:
                        - message: must be an https URL, such as https://acme.github.io/tern/feed.json,
                            or oci://REGISTRY/PREFIX/PROJECT
                          rule: self.startsWith('https://') || self.startsWith('http://')
                            || self.startsWith('oci://')
                    required:
                    - publicKeys
                    - url
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .url
                      message: must not hold a login; put that in a Secret, and set
                        loginSecretName
                      rule: '!self.url.matches(''^[a-z]+://[^/]*@'')'
                    - fieldPath: .acceptExpired
                      message: is only for a feed at an oci:// address
                      rule: '!has(self.acceptExpired) || !self.acceptExpired || self.url.startsWith(''oci://'')'
                  includeDefaultPackages:
                    description: Installs all packages that are not optional, besides
                      those that packages lists.
                    type: boolean
                  kubeconfig:
                    description: The cluster to manage, if it is not the operator's
                      own.
                    properties:
                      key:
                        description: 'The default depends on the use: values.yaml
                          for values, value for a kubeconfig, url for a webhook.'
                        maxLength: 253
                        type: string
                      secretName:
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - secretName
                    type: object
                  namespace:
                    description: |-
                      Holds the product's state, and the packages that name no other namespace.
                      The default is where the product is found, else its name.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  notifications:
                    description: The webhooks that are told of upgrades and failures.
                    properties:
                      clusterName:
                        description: Names the cluster in each message, for receivers
                          that several clusters share.
                        maxLength: 100
                        type: string
                      notice:
                        description: |-
                          How long an upgrade waits after every receiver of UpgradeScheduled has accepted that event.
                          A first install, a rollback and the way off a withdrawn release do not wait.
                        maxLength: 40
                        minLength: 2
                        pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                        type: string
                      receivers:
                        description: The webhooks to post to.
                        items:
                          description: A Receiver is one webhook.
                          properties:
                            events:
                              description: The events to post. The default is all.
                              items:
                                description: An EventType says what a notification
                                  is about.
                                enum:
                                - UpgradeAvailable
                                - ApprovalRequired
                                - UpgradeScheduled
                                - UpgradeStarting
                                - UpgradeSucceeded
                                - UpgradeRolledBack
                                - UpgradeFailed
                                - ReleaseWithdrawn
                                - FeedStalled
                                - Stalled
                                type: string
                              maxItems: 20
                              minItems: 1
                              type: array
                            name:
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            type:
                              description: Slack posts a message for people, and JSON
                                an object for programs.
                              enum:
                              - Slack
                              - JSON
                              type: string
                            urlFrom:
                              description: The Secret that holds the webhook's URL,
                                by default under the key url.
                              properties:
                                key:
                                  description: 'The default depends on the use: values.yaml
                                    for values, value for a kubeconfig, url for a
                                    webhook.'
                                  maxLength: 253
                                  type: string
                                secretName:
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - secretName
                              type: object
                          required:
                          - name
                          - type
                          - urlFrom
                          type: object
                        maxItems: 10
                        minItems: 1
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    required:
                    - receivers
                    type: object
                    x-kubernetes-validations:
                    - message: notice needs a receiver that takes the event UpgradeScheduled
                      rule: '!has(self.notice) || self.receivers.exists(r, !has(r.events)
                        || ''UpgradeScheduled'' in r.events)'
                  packages:
                    description: The packages to install; what they need comes along.
                      The default is all that are not optional.
                    items:
                      description: A Package is one chart of the product, with its
                        settings.
                      properties:
                        dropUnlistedValues:
                          description: |-
                            Lets values and valuesFrom replace the values of an adopted package although they lack some of its keys.
                            Without it the Installation stalls, and names those keys.
                          type: boolean
                        ha:
                          description: Puts the chart's values-ha.yaml under the values.
                          type: boolean
                        name:
                          description: The package's name in the feed.
                          maxLength: 63
                          minLength: 1
                          type: string
                        namespace:
                          description: The Helm release's namespace, in place of the
                            feed's. An installed package cannot move.
                          maxLength: 63
                          type: string
                        releaseName:
                          description: The Helm release's name, in place of the feed's.
                            An installed package cannot be renamed.
                          maxLength: 53
                          type: string
                        values:
                          description: Values over those of valuesFrom. An adopted
                            package with neither keeps the values that it has.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        valuesFrom:
                          description: YAML values from Secrets, merged in order.
                          items:
                            description: A SecretKey is one key of a Secret in the
                              operator's namespace.
                            properties:
                              key:
                                description: 'The default depends on the use: values.yaml
                                  for values, value for a kubeconfig, url for a webhook.'
                                maxLength: 253
                                type: string
                              secretName:
                                maxLength: 253
                                minLength: 1
                                type: string
                            required:
                            - secretName
                            type: object
                          maxItems: 20
                          type: array
                      required:
                      - name
                      type: object
                    maxItems: 100
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  serviceAccountName:
                    description: A service account to impersonate. It is in a namespace
                      with the name of the operator's, on the managed cluster.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  suspend:
                    description: Stops all changes. An operation that is under way
                      is brought to its end first.
                    type: boolean
                  upgrade:
                    default: {}
                    description: When another release is installed.
                    properties:
                      acceptLostValues:
                        description: |-
                          The values that may lose their effect in an upgrade, each as PACKAGE:KEY or KEY, spelled as status.valuesCheck does.
                          An upgrade in which any other value would is refused.
                        items:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        maxItems: 500
                        type: array
                      allowDowngrade:
                        description: Lets version name a release below the installed
                          one.
                        type: boolean
                      approved:
                        description: A tag that a person has approved, with the breaking
                          and irreversible releases up to it.
                        maxLength: 128
                        type: string
                      mode:
                        default: Notify
                        description: Auto upgrades by itself, Approve goes to the
                          approved tag, and Notify only reports.
                        enum:
                        - Auto
                        - Approve
                        - Notify
                        type: string
                      onFailure:
                        description: |-
                          Rollback, the default, undoes an upgrade that has failed. Halt leaves it in place.
                          A release that is marked irreversible is always left in place.
                        enum:
                        - Rollback
                        - Halt
                        type: string
                      security:
                        description: What a release that is marked security need not
                          wait for.
                        properties:
                          skipNotice:
                            type: boolean
                          skipSoak:
                            type: boolean
                          skipWindows:
                            type: boolean
                        type: object
                      skipTests:
                        description: Leaves out the charts' Helm tests.
                        type: boolean
                      soak:
                        description: How long a release must have been in the feed.
                        maxLength: 40
                        minLength: 2
                        pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                        type: string
                      timeout:
                        default: 10m
                        description: The time that one package, its tests, or one
                          restarted workload may take.
                        maxLength: 40
                        minLength: 2
                        pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                        type: string
                        x-kubernetes-validations:
                        - message: must be above zero, such as 10m
                          rule: self.matches('[1-9]')
                      watchPeriod:
                        description: |-
                          How long the upgraded pods are watched if the spec has no validation. A container that
                          restarts in that time fails the upgrade. The default is 2m, and 0s turns it off.
                        maxLength: 40
                        minLength: 2
                        pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                        type: string
                      windows:
                        description: When an upgrade may start. With none, at any
                          time.
                        items:
                          description: A Window is a recurring stretch of time.
                          properties:
                            duration:
                              description: How long it stays open.
                              maxLength: 40
                              minLength: 2
                              pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                              type: string
                            schedule:
                              description: 'When it opens: the five fields of cron,
                                such as "0 2 * * SAT".'
                              maxLength: 200
                              pattern: ^\s*([^\s=]+\s+){4}[^\s=]+\s*$
                              type: string
                            timeZone:
                              description: An IANA name such as Europe/Berlin. The
                                default is UTC.
                              maxLength: 100
                              type: string
                          required:
                          - duration
                          - schedule
                          type: object
                        maxItems: 20
                        type: array
                    type: object
                  validation:
                    description: What must hold after an upgrade, besides health and
                      Helm tests.
                    properties:
                      delay:
                        description: How long to wait before the first sample, so
                          that a range such as [1m] holds only the new release.
                        maxLength: 40
                        minLength: 2
                        pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                        type: string
                      interval:
                        default: 30s
                        description: The time between two samples.
                        maxLength: 40
                        minLength: 2
                        pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                        type: string
                        x-kubernetes-validations:
                        - message: must be above zero, such as 30s
                          rule: self.matches('[1-9]')
                      period:
                        default: 5m
                        description: How long the upgraded product is observed.
                        maxLength: 40
                        minLength: 2
                        pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                        type: string
                      probes:
                        description: HTTP requests that must succeed.
                        items:
                          description: A Probe is a GET request. Redirects are not
                            followed.
                          properties:
                            caBundle:
                              description: PEM certificates to trust besides the system's.
                              maxLength: 65536
                              type: string
                            contains:
                              description: Text that the body must contain.
                              maxLength: 1024
                              type: string
                            name:
                              maxLength: 63
                              minLength: 1
                              type: string
                            secretName:
                              description: A Secret in the operator's namespace with
                                the key token, or with username and password.
                              maxLength: 253
                              type: string
                            service:
                              description: A Service of the managed cluster, reached
                                through its API server.
                              properties:
                                name:
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                                namespace:
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                                path:
                                  description: What a probe asks for, such as /ready?full=1,
                                    or the prefix of Prometheus's API.
                                  maxLength: 1024
                                  pattern: ^/
                                  type: string
                                port:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: The port's number or name.
                                  x-kubernetes-int-or-string: true
                                scheme:
                                  description: The default is http.
                                  enum:
                                  - http
                                  - https
                                  type: string
                              required:
                              - name
                              - namespace
                              - port
                              type: object
                            status:
                              description: The status that the answer must have. The
                                default is any from 200 to 299.
                              format: int32
                              maximum: 599
                              minimum: 200
                              type: integer
                            timeout:
                              description: How long an answer may take. The default
                                is 10s, and the most is 1m.
                              maxLength: 40
                              minLength: 2
                              pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                              type: string
                            url:
                              description: An address that the operator can reach.
                              maxLength: 2048
                              type: string
                              x-kubernetes-validations:
                              - message: must be an http or https URL without credentials;
                                  put those in a Secret, and set secretName
                                rule: (self.startsWith('http://') || self.startsWith('https://'))
                                  && !self.matches('//[^/]*@')
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: set either url or service
                            rule: has(self.url) != has(self.service)
                          - message: 'secretName and caBundle need url: the API server''s
                              proxy passes on no credentials and checks no certificate'
                            rule: '!has(self.service) || !(has(self.secretName) ||
                              has(self.caBundle))'
                        maxItems: 20
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      prometheus:
                        description: 'The server that answers the queries: Prometheus,
                          or another with its HTTP API.'
                        properties:
                          caBundle:
                            description: PEM certificates to trust besides the system's.
                            maxLength: 65536
                            type: string
                          secretName:
                            description: A Secret in the operator's namespace with
                              the key token, or with username and password.
                            maxLength: 253
                            type: string
                          service:
                            description: A Service of the managed cluster, reached
                              through its API server.
                            properties:
                              name:
                                maxLength: 63
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              namespace:
                                maxLength: 63
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              path:
                                description: What a probe asks for, such as /ready?full=1,
                                  or the prefix of Prometheus's API.
                                maxLength: 1024
                                pattern: ^/
                                type: string
                              port:
                                anyOf:
                                - type: integer
                                - type: string
                                description: The port's number or name.
                                x-kubernetes-int-or-string: true
                              scheme:
                                description: The default is http.
                                enum:
                                - http
                                - https
                                type: string
                            required:
                            - name
                            - namespace
                            - port
                            type: object
                          timeout:
                            description: How long an answer may take. The default
                              is 10s, and the most is 1m.
                            maxLength: 40
                            minLength: 2
                            pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                            type: string
                          url:
                            description: An address that the operator can reach.
                            maxLength: 2048
                            type: string
                            x-kubernetes-validations:
                            - message: must be an http or https URL without credentials;
                                put those in a Secret, and set secretName
                              rule: (self.startsWith('http://') || self.startsWith('https://'))
                                && !self.matches('//[^/]*@')
                        type: object
                        x-kubernetes-validations:
                        - message: set either url or service
                          rule: has(self.url) != has(self.service)
                        - message: 'secretName and caBundle need url: the API server''s
                            proxy passes on no credentials and checks no certificate'
                          rule: '!has(self.service) || !(has(self.secretName) || has(self.caBundle))'
                      queries:
                        description: Measurements that must stay within limits.
                        items:
                          description: |-
                            A Query is a measurement with its limits. Every series of the result must keep
                            all of them. An empty result, and a value that is not a finite number, keep none.
                          properties:
                            baseline:
                              description: Limits that are relative to the value before
                                the upgrade.
                              properties:
                                maxDecreasePercent:
                                  minimum: 0
                                  type: number
                                maxIncreasePercent:
                                  minimum: 0
                                  type: number
                                tolerance:
                                  description: A change that is allowed on top of
                                    the percentage, in the query's unit. It gives
                                    room to a baseline of zero.
                                  minimum: 0
                                  type: number
                              type: object
                              x-kubernetes-validations:
                              - message: set maxIncreasePercent or maxDecreasePercent
                                rule: has(self.maxIncreasePercent) || has(self.maxDecreasePercent)
                            max:
                              description: The highest value that passes.
                              type: number
                            min:
                              description: The lowest value that passes.
                              type: number
                            name:
                              maxLength: 63
                              minLength: 1
                              type: string
                            query:
                              description: PromQL that gives an instant vector or
                                a scalar.
                              maxLength: 8192
                              minLength: 1
                              type: string
                          required:
                          - name
                          - query
                          type: object
                          x-kubernetes-validations:
                          - message: set min, max or baseline
                            rule: has(self.min) || has(self.max) || has(self.baseline)
                          - message: min must not be above max
                            rule: '!has(self.min) || !has(self.max) || self.min <=
                              self.max'
                        maxItems: 20
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      toleratedFailures:
                        description: How many bad samples each probe and query may
                          have. Its last sample must be good in any case.
                        format: int32
                        maximum: 1000
                        minimum: 0
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - message: queries need a server; set prometheus.url or prometheus.service
                      rule: '!has(self.queries) || size(self.queries) == 0 || has(self.prometheus)'
                  valuesFromDigest:
                    description: |-
                      Pins what the Secrets in valuesFrom hold. While they hold anything else, no operation begins.
                      A Fleet sets it, so that a change of those Secrets goes through its waves.
                    maxLength: 64
                    type: string
                  version:
                    description: The one tag to run. It counts as approved in every
                      mode, and waits only for its notice and a window.
                    maxLength: 128
                    type: string
                  versionRange:
                    description: |-
                      The versions that may be installed, in Helm's syntax, such as ">=2.0.0 <3.0.0".
                      Pre-releases count only if the range names one.
                    maxLength: 200
                    type: string
                required:
                - feed
                type: object
                x-kubernetes-validations:
                - message: the waves choose the clusters; leave out kubeconfig
                  rule: '!has(self.kubeconfig)'
                - message: the Fleet sets valuesFromDigest itself; leave it out
                  rule: '!has(self.valuesFromDigest)'
                - message: write suspend beside template, not in it
                  rule: '!has(self.suspend)'
                - message: write notifications beside template, not in it
                  rule: '!has(self.notifications)'
                - message: an installed product cannot move to another namespace;
                    make a new Fleet
                  rule: 'has(self.__namespace__) ? has(oldSelf.__namespace__) && self.__namespace__
                    == oldSelf.__namespace__ : !has(oldSelf.__namespace__)'
                - message: set version or versionRange, not both
                  rule: '!(has(self.version) && has(self.versionRange))'
              waves:
                description: The clusters, in the order in which they change. The
                  first wave is the global control plane.
                items:
                  description: A Wave is a group of clusters that change together.
                  properties:
                    approved:
                      description: The tag that a person has approved for this wave.
                      maxLength: 128
                      type: string
                    maxConcurrent:
                      description: How many of its clusters change at a time. The
                        default is all.
                      format: int32
                      minimum: 1
                      type: integer
                    name:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    requireApproval:
                      description: Makes the wave wait until approved names the rollout's
                        tag.
                      type: boolean
                    selector:
                      description: |-
                        Selects Secrets in the operator's namespace that hold a kubeconfig under the key value.
                        A Secret belongs to the first wave that selects it. A wave with no cluster stalls the Fleet.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    soak:
                      description: How long it must be healthy on a new release before
                        the rollout goes on.
                      maxLength: 40
                      minLength: 2
                      pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,6}ms)?$
                      type: string
                    toleratedUnreachable:
                      description: How many unreachable clusters the rollout may leave
                        behind. They catch up when they return.
                      format: int32
                      minimum: 0
                      type: integer
                  required:
                  - name
                  - selector
                  type: object
                maxItems: 50
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: each wave needs a name of its own
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
                - message: the first wave tolerates no unreachable cluster, or a zone
                    could get ahead of it
                  rule: self.size() < 2 || self[0].?toleratedUnreachable.orValue(0)
                    == 0
            required:
            - template
            - waves
            type: object
          status:
            default:
              observedGeneration: -1
            description: A FleetStatus says where each cluster stands.
            properties:
              available:
                description: The highest release that the template allows, if it is
                  above the fleet's.
                type: string
              clusters:
                description: In the order of the waves.
                items:
                  description: A ClusterStatus is one cluster of a Fleet.
                  properties:
                    message:
                      type: string
                    name:
                      description: The name of its Secret.
                      type: string
                    state:
                      description: A ClusterState says in a word how a cluster of
                        a Fleet is.
                      type: string
                    tag:
                      description: The release that it runs, or last did.
                      type: string
                    wave:
                      type: string
                  required:
                  - name
                  - state
                  - wave
                  type: object
                type: array
              conditions:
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
              failures:
                description: The last 20 releases above the fleet's whose rollout
                  a failure has halted.
                items:
                  description: A Failure is a release, a change of settings or a repair
                    that has failed or was rolled back.
                  properties:
                    action:
                      description: An Action is a kind of operation.
                      type: string
                    attempt:
                      description: A digest of the spec and the retry annotation.
                        It is tried again once they give another.
                      type: string
                    manual:
                      description: A person has rolled it back. It is tried again
                        only when the retry annotation changes.
                      type: boolean
                    reason:
                      type: string
                    retry:
                      description: The value of the retry annotation when a person
                        rolled it back.
                      type: string
                    tag:
                      type: string
                    time:
                      format: date-time
                      type: string
                  required:
                  - action
                  - attempt
                  - reason
                  - tag
                  - time
                  type: object
                type: array
              feed:
                description: FeedTrust is what a reader remembers of a feed.
                properties:
                  keys:
                    description: The keys that signed the last good feed.
                    items:
                      type: string
                    type: array
                  retiredKeys:
                    description: The keys that have handed over to others.
                    items:
                      type: string
                    type: array
                  sequence:
                    description: The highest sequence number seen.
                    format: int64
                    type: integer
                type: object
              notifications:
                description: What is owed to the receivers of spec.notifications.
                properties:
                  notices:
                    description: The releases whose upgrade has been announced.
                    items:
                      description: A Notice is the announcement of the upgrade to
                        one release.
                      properties:
                        acceptedBy:
                          description: The receivers that have accepted it.
                          items:
                            type: string
                          type: array
                        delivered:
                          description: When the last of them did. The notice period
                            counts from here.
                          format: date-time
                          type: string
                        tag:
                          type: string
                      required:
                      - tag
                      type: object
                    type: array
                  queue:
                    description: Up to 50 notifications that a receiver has yet to
                      accept, oldest first.
                    items:
                      description: A QueuedNotification is one that is still owed.
                      properties:
                        cause:
                          type: string
                        from:
                          description: The release before.
                          type: string
                        id:
                          description: It stays the same when a delivery is repeated.
                          type: string
                        next:
                          description: What to do next.
                          properties:
                            command:
                              type: string
                            purpose:
                              type: string
                          required:
                          - command
                          - purpose
                          type: object
                        pending:
                          description: The receivers that have yet to accept it.
                          items:
                            type: string
                          type: array
                        summary:
                          description: What has happened, in one line.
                          type: string
                        tag:
                          description: The release that it is about.
                          type: string
                        time:
                          format: date-time
                          type: string
                        type:
                          description: An EventType says what a notification is about.
                          enum:
                          - UpgradeAvailable
                          - ApprovalRequired
                          - UpgradeScheduled
                          - UpgradeStarting
                          - UpgradeSucceeded
                          - UpgradeRolledBack
                          - UpgradeFailed
                          - ReleaseWithdrawn
                          - FeedStalled
                          - Stalled
                          type: string
                        wave:
                          description: The wave of a Fleet that it is about.
                          type: string
                      required:
                      - cause
                      - id
                      - next
                      - summary
                      - time
                      - type
                      type: object
                    type: array
                  receivers:
                    items:
                      description: A ReceiverStatus says how the deliveries to one
                        receiver go.
                      properties:
                        dropped:
                          description: How many notifications it has missed because
                            the queue was full.
                          format: int32
                          type: integer
                        error:
                          description: Why the last attempt failed. It holds no part
                            of the URL or of the reply's body.
                          type: string
                        lastDelivered:
                          format: date-time
                          type: string
                        name:
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  reported:
                    description: What was last reported of each topic, so that it
                      is not reported again.
                    items:
                      description: A ReportedTopic is the state in which a topic was
                        last reported.
                      properties:
                        state:
                          type: string
                        topic:
                          type: string
                      required:
                      - state
                      - topic
                      type: object
                    type: array
                  sequence:
                    description: How many notifications have been queued so far.
                    format: int64
                    type: integer
                type: object
              observedGeneration:
                format: int64
                type: integer
              observedRefresh:
                description: The value of the annotation slipway.dev/refresh that
                  was last acted on.
                type: string
              overview:
                description: The waves and their clusters, in one line.
                type: string
              product:
                description: The feed's project.
                type: string
              rollbacks:
                description: The releases that a person has rolled back on a cluster.
                items:
                  description: A ClusterRollback is a release that a person has rolled
                    back on one cluster.
                  properties:
                    cluster:
                      type: string
                    retry:
                      description: The value that the annotation slipway.dev/retry
                        had then. The cluster is upgraded again only with another.
                      type: string
                    tag:
                      type: string
                    time:
                      format: date-time
                      type: string
                  required:
                  - cluster
                  - tag
                  - time
                  type: object
                type: array
              rollout:
                description: A Rollout takes the fleet to one release. To a lower
                  one, the waves go in reverse order.
                properties:
                  from:
                    description: A Release names a release, and places it in its channel's
                      order.
                    properties:
                      tag:
                        type: string
                      version:
                        type: string
                    type: object
                  passed:
                    description: The waves that have soaked.
                    items:
                      type: string
                    type: array
                  retry:
                    description: The value that the annotation slipway.dev/retry had
                      at the start. Another ends the rollout, and has the Fleet choose
                      again.
                    type: string
                  soakStarted:
                    description: Since when the first wave that has not is healthy
                      at the target.
                    format: date-time
                    type: string
                  started:
                    format: date-time
                    type: string
                  to:
                    description: A Release names a release, and places it in its channel's
                      order.
                    properties:
                      tag:
                        type: string
                      version:
                        type: string
                    type: object
                required:
                - from
                - started
                - to
                type: object
              summary:
                description: The most important of the conditions, in one line.
                type: string
              tag:
                type: string
              version:
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: a Fleet's name has at most 63 characters, since it becomes a label
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
