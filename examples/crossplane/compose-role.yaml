# Lets Crossplane compose a RedisCluster when `manifests` has installed the controller.
# With the package, Crossplane gives itself this right.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rediskube-compose
  labels:
    rbac.crossplane.io/aggregate-to-crossplane: "true"
rules:
  - apiGroups: [rediskube.io]
    resources: [redisclusters]
    verbs: [get, list, watch, create, update, patch, delete]
