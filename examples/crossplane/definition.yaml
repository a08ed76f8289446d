# The kind Cache, which offers teams three choices and leaves the rest to the Composition.
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: caches.platform.example.com
spec:
  scope: Namespaced
  group: platform.example.com
  names: { kind: Cache, plural: caches }
  versions:
    - name: v1alpha1
      served: true
      referenceable: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                shards:
                  description: The number of shards.
                  type: integer
                  minimum: 3
                  maximum: 12
                  default: 3
                memory:
                  description: The memory of each member.
                  type: string
                  enum: [256Mi, 1Gi, 4Gi]
                  default: 256Mi
                survive:
                  description: The loss that the cache must survive.
                  type: string
                  enum: [zone, node]
                  default: node
            status:
              type: object
              properties:
                host:
                  description: Where a cluster client connects.
                  type: string
                survives:
                  description: The loss that the cache survives now.
                  type: string
