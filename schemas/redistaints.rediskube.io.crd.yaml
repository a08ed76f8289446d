apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: redistaints.rediskube.io
spec:
  group: rediskube.io
  names:
    categories:
    - crossplane
    - managed
    - rediskube
    kind: RedisTaint
    plural: redistaints
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .spec.forProvider.key
      name: Key
      type: string
    - jsonPath: .spec.forProvider.value
      name: Value
      priority: 1
      type: string
    - jsonPath: .spec.forProvider.effect
      name: Effect
      type: string
    - jsonPath: .spec.forProvider.nodePool
      name: Pool
      type: string
    - jsonPath: .status.atProvider.nodeCount
      name: Nodes
      type: integer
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
        description: >-
          One taint on the nodes of a pool, or on named nodes. Other taints are left
          alone.
        properties:
          spec:
            description: What is wanted, and what the controller may do about it.
            properties:
              forProvider:
                description: >-
                  One taint on the nodes of a pool, or on named nodes. Other taints are left
                  alone.
                properties:
                  effect:
                    description: >-
                      What the taint does to pods that do not tolerate it. One of `NoSchedule`,
                      `PreferNoSchedule`, `NoExecute`.
                    enum:
                    - NoSchedule
                    - PreferNoSchedule
                    - NoExecute
                    type: string
                  key:
                    description: The taint's key.
                    type: string
                  nodeNames:
                    description: The nodes that get the taint, in place of a pool.
                    items:
                      type: string
                    type: array
                  nodePool:
                    description: The pool whose nodes get the taint.
                    type: string
                  value:
                    description: The taint's value.
                    type: string
                required:
                - key
                - effect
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
                description: The taint as it is now, and the plan for it.
                properties:
                  arguments:
                    description: The arguments in force.
                    properties:
                      effect:
                        description: >-
                          What the taint does to pods that do not tolerate it. One of `NoSchedule`,
                          `PreferNoSchedule`, `NoExecute`.
                        type: string
                      key:
                        description: The taint's key.
                        type: string
                      nodeNames:
                        description: The nodes that get the taint, in place of a pool.
                        items:
                          type: string
                        type: array
                      nodePool:
                        description: The pool whose nodes get the taint.
                        type: string
                      value:
                        description: The taint's value.
                        type: string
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
                  importId:
                    description: The id by which Terraform imports the taint.
                    type: string
                  nodeCount:
                    description: The number of those nodes.
                    type: integer
                  nodes:
                    description: The names of the nodes that the taint covers now.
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
                  toleration:
                    description: "An entry for a cluster's `tolerations`: the taint's key and value, with any effect."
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
                  warnings:
                    description: What a plan of `spec.forProvider` warns of.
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
