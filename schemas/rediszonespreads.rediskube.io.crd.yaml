apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rediszonespreads.rediskube.io
spec:
  group: rediskube.io
  names:
    categories:
    - crossplane
    - managed
    - rediskube
    kind: RedisZoneSpread
    plural: rediszonespreads
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.atProvider.arguments.survive
      name: Survive
      type: string
    - jsonPath: .status.atProvider.arguments.zones
      name: Zones
      priority: 1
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
        description: A named rule for how clusters spread over zones and nodes.
        properties:
          spec:
            description: What is wanted, and what the controller may do about it.
            properties:
              forProvider:
                description: A named rule for how clusters spread over zones and nodes.
                properties:
                  maxMembersPerNode:
                    description: The most data members of one cluster on one node. Unset is no limit.
                    minimum: 0
                    type: integer
                  survive:
                    description: "The loss that a cluster must survive. `best_effort` takes the strongest possible and warns. One of `zone`, `node`, `best_effort`. Default: `best_effort`."
                    enum:
                    - zone
                    - node
                    - best_effort
                    type: string
                  topologyKey:
                    description: >-
                      The node label that names the zone. Unset detects the current label, then the
                      legacy one.
                    type: string
                  zones:
                    description: The only zones that may be used. Unset allows all.
                    items:
                      type: string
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
                description: The spread as it is now, and the plan for it.
                properties:
                  arguments:
                    description: The arguments in force.
                    properties:
                      maxMembersPerNode:
                        description: The most data members of one cluster on one node. Unset is no limit.
                        type: integer
                      name:
                        description: The name by which clusters refer to the spread. Changing it replaces the spread.
                        type: string
                      survive:
                        description: >-
                          The loss that a cluster must survive. `best_effort` takes the strongest
                          possible and warns. One of `zone`, `node`, `best_effort`.
                        type: string
                      topologyKey:
                        description: >-
                          The node label that names the zone. Unset detects the current label, then the
                          legacy one.
                        type: string
                      zones:
                        description: The only zones that may be used. Unset allows all.
                        items:
                          type: string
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
