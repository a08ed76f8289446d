apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: redisnodepools.rediskube.io
spec:
  group: rediskube.io
  names:
    categories:
    - crossplane
    - managed
    - rediskube
    kind: RedisNodePool
    plural: redisnodepools
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.atProvider.nodeCount
      name: Nodes
      type: integer
    - jsonPath: .status.atProvider.zones
      name: Zones
      type: string
    - jsonPath: .status.atProvider.owner
      name: Owner
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Reconciling')].message
      name: Doing
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Stalled')].reason
      name: Stalled
      type: string
    - jsonPath: .metadata.annotations.crossplane\.io/external-name
      name: External-Name
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A named set of existing nodes on which clusters can run. A pool adds no nodes.
        properties:
          spec:
            description: What is wanted, and what the controller may do about it.
            properties:
              forProvider:
                description: A named set of existing nodes on which clusters can run. A pool adds no nodes.
                properties:
                  autoscaling:
                    description: Set when an autoscaler adds nodes to the pool, so that placement counts on them.
                    properties:
                      cpu:
                        description: A new node's allocatable cpu. Unset means that nodes are sized to fit.
                        x-kubernetes-int-or-string: true
                      maxNodesPerZone:
                        description: The most nodes that the pool can have in one zone. Unset is no limit.
                        minimum: 0
                        type: integer
                      memory:
                        description: A new node's allocatable memory. Unset means that nodes are sized to fit.
                        x-kubernetes-int-or-string: true
                      zones:
                        description: The zones in which nodes can be added.
                        items:
                          type: string
                        type: array
                    required:
                    - zones
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels to put on the pool's nodes.
                    type: object
                  matchExpressions:
                    description: Further conditions on a node's labels; all must hold.
                    items:
                      description: A condition on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: >-
                            How the label is compared with `values`. One of `In`, `NotIn`, `Exists`,
                            `DoesNotExist`, `Gt`, `Lt`.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          - Gt
                          - Lt
                          type: string
                        values:
                          description: One or more for `In` and `NotIn`, one integer for `Gt` and `Lt`, otherwise none.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  nodeNames:
                    description: >-
                      The nodes, in place of a selector. The pool labels them
                      `pool.rediskube.io/NAME=true`.
                    items:
                      type: string
                    type: array
                  reserve:
                    description: Room that placement leaves free on each node.
                    properties:
                      cpu:
                        description: Cpu to leave free, such as `200m`.
                        x-kubernetes-int-or-string: true
                      memory:
                        description: Memory to leave free, such as `1Gi`.
                        x-kubernetes-int-or-string: true
                    type: object
                  selector:
                    additionalProperties:
                      type: string
                    description: Labels that a node must have.
                    type: object
                  tolerations:
                    description: Tolerations that every cluster in the pool inherits.
                    items:
                      description: Lets pods onto nodes with a matching taint.
                      properties:
                        effect:
                          description: >-
                            The taint's effect. Unset matches every effect. One of `NoSchedule`,
                            `PreferNoSchedule`, `NoExecute`.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          description: The taint's key. Unset, with `Exists`, matches every key.
                          type: string
                        operator:
                          description: "`Equal` compares `value`; `Exists` matches any value. One of `Equal`, `Exists`. Default: `Equal`."
                          enum:
                          - Equal
                          - Exists
                          type: string
                        tolerationSeconds:
                          description: >-
                            How long a pod stays on a node after a `NoExecute` taint arrives. Unset is for
                            ever.
                          type: integer
                        value:
                          description: The taint's value.
                          type: string
                      type: object
                    type: array
                type: object
              managementPolicies:
                default:
                - "*"
                description: >-
                  What the controller may do. Without Delete, deleting the object leaves what it
                  manages in place. Observe alone only reports, and an empty list pauses.
                items:
                  enum:
                  - Observe
                  - Create
                  - Update
                  - Delete
                  - LateInitialize
                  - "*"
                  type: string
                maxItems: 6
                type: array
                x-kubernetes-validations:
                - message: must be empty, or have Observe or *
                  rule: self.size() == 0 || 'Observe' in self || '*' in self
            required:
            - forProvider
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the controller last found.
            properties:
              atProvider:
                description: The pool as it is now, and the plan for it.
                properties:
                  arguments:
                    description: The arguments in force.
                    properties:
                      autoscaling:
                        description: Set when an autoscaler adds nodes to the pool, so that placement counts on them.
                        properties:
                          cpu:
                            description: A new node's allocatable cpu. Unset means that nodes are sized to fit.
                            type: string
                          maxNodesPerZone:
                            description: The most nodes that the pool can have in one zone. Unset is no limit.
                            type: integer
                          memory:
                            description: A new node's allocatable memory. Unset means that nodes are sized to fit.
                            type: string
                          zones:
                            description: The zones in which nodes can be added.
                            items:
                              type: string
                            type: array
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to put on the pool's nodes.
                        type: object
                      matchExpressions:
                        description: Further conditions on a node's labels; all must hold.
                        items:
                          description: A condition on one label.
                          properties:
                            key:
                              description: The label's key.
                              type: string
                            operator:
                              description: >-
                                How the label is compared with `values`. One of `In`, `NotIn`, `Exists`,
                                `DoesNotExist`, `Gt`, `Lt`.
                              type: string
                            values:
                              description: One or more for `In` and `NotIn`, one integer for `Gt` and `Lt`, otherwise none.
                              items:
                                type: string
                              type: array
                          type: object
                        type: array
                      name:
                        description: >-
                          The name by which clusters and taints refer to the pool. Changing it replaces
                          the pool.
                        type: string
                      nodeNames:
                        description: >-
                          The nodes, in place of a selector. The pool labels them
                          `pool.rediskube.io/NAME=true`.
                        items:
                          type: string
                        type: array
                      reserve:
                        description: Room that placement leaves free on each node.
                        properties:
                          cpu:
                            description: Cpu to leave free, such as `200m`.
                            type: string
                          memory:
                            description: Memory to leave free, such as `1Gi`.
                            type: string
                        type: object
                      selector:
                        additionalProperties:
                          type: string
                        description: Labels that a node must have.
                        type: object
                      tolerations:
                        description: Tolerations that every cluster in the pool inherits.
                        items:
                          description: Lets pods onto nodes with a matching taint.
                          properties:
                            effect:
                              description: >-
                                The taint's effect. Unset matches every effect. One of `NoSchedule`,
                                `PreferNoSchedule`, `NoExecute`.
                              type: string
                            key:
                              description: The taint's key. Unset, with `Exists`, matches every key.
                              type: string
                            operator:
                              description: "`Equal` compares `value`; `Exists` matches any value. One of `Equal`, `Exists`."
                              type: string
                            tolerationSeconds:
                              description: >-
                                How long a pod stays on a node after a `NoExecute` taint arrives. Unset is for
                                ever.
                              type: integer
                            value:
                              description: The taint's value.
                              type: string
                          type: object
                        type: array
                    type: object
                  changes:
                    description: >-
                      A line for each thing that the waiting or running change will do, and for each
                      risk.
                    items:
                      type: string
                    type: array
                  findings:
                    description: How the nodes or the record differ from the arguments in force.
                    items:
                      type: string
                    type: array
                  nodeCount:
                    description: The number of those nodes.
                    type: integer
                  nodes:
                    description: The names of the nodes that are in the pool now.
                    items:
                      type: string
                    type: array
                  owner:
                    description: Who may change it.
                    type: string
                  owns:
                    description: >-
                      The name of the record that this object owns. It is unset while the object owns
                      none.
                    type: string
                  warnings:
                    description: What a plan of `spec.forProvider` warns of.
                    items:
                      type: string
                    type: array
                  zones:
                    description: The zones of those nodes.
                    items:
                      type: string
                    type: array
                type: object
              conditions:
                description: Synced, Ready, Reconciling and Stalled.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation that it is about.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, for programs.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: The name of the condition.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status is about.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
