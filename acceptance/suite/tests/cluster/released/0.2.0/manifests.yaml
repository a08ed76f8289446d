apiVersion: rediskube.io/v1alpha1
kind: RedisZoneSpread
metadata: { name: managed }
spec:
  forProvider: {}
---
apiVersion: rediskube.io/v1alpha1
kind: RedisCluster
metadata: { name: managed, namespace: default }
spec:
  forProvider:
    mode: standalone
    zoneSpread: managed
    config: { aof-use-rdb-preamble: "no" }
