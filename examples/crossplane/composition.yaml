apiVersion: pkg.crossplane.io/v1
kind: Function
metadata:
  name: function-patch-and-transform
spec:
  package: xpkg.crossplane.io/crossplane-contrib/function-patch-and-transform:v0.10.0
---
# Makes a RedisCluster for each Cache, in the same namespace. The Cache is ready when that is.
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: cache
spec:
  compositeTypeRef:
    apiVersion: platform.example.com/v1alpha1
    kind: Cache
  mode: Pipeline
  pipeline:
    - step: compose
      functionRef:
        name: function-patch-and-transform
      input:
        apiVersion: pt.fn.crossplane.io/v1beta1
        kind: Resources
        resources:
          - name: cluster
            base:
              apiVersion: rediskube.io/v1alpha1
              kind: RedisCluster
              spec:
                forProvider:
                  replicasPerShard: 1
                  config:
                    maxmemory-policy: allkeys-lru
            patches:
              # Crossplane generates the object's name. The cluster and its Service get that of the Cache.
              - type: FromCompositeFieldPath
                fromFieldPath: metadata.name
                toFieldPath: metadata.annotations[crossplane.io/external-name]
              - type: FromCompositeFieldPath
                fromFieldPath: metadata.name
                toFieldPath: spec.writeConnectionSecretToRef.name
                transforms:
                  - type: string
                    string: { type: Format, fmt: "%s-connection" }
              - type: FromCompositeFieldPath
                fromFieldPath: spec.shards
                toFieldPath: spec.forProvider.shards
              - type: FromCompositeFieldPath
                fromFieldPath: spec.memory
                toFieldPath: spec.forProvider.resources.memory
              - type: FromCompositeFieldPath
                fromFieldPath: spec.survive
                toFieldPath: spec.forProvider.survive
              - type: ToCompositeFieldPath
                fromFieldPath: status.atProvider.endpoints.host
                toFieldPath: status.host
              - type: ToCompositeFieldPath
                fromFieldPath: status.atProvider.survives
                toFieldPath: status.survives
