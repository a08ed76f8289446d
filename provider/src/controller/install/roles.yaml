# In each namespace that it manages, or in all. These are the rights of an apply, and to watch.
clusters:
  - apiGroups: [rediskube.io]
    resources: [redisclusters]
    verbs: [get, list, watch, patch]
  - apiGroups: [rediskube.io]
    resources: [redisclusters/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch, create, update, patch, delete]
  # It creates pods only as a dry run, which needs the same right.
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [tlsroutes]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [monitoring.coreos.com]
    resources: [podmonitors, servicemonitors, prometheusrules]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update, delete]
  - apiGroups: [""]
    resources: [events, resourcequotas, limitranges]
    verbs: [list]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]

# What a plan reads, wherever it is.
everywhere:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods, persistentvolumes]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - redisclusters.rediskube.io
      - redisnodepools.rediskube.io
      - redistaints.rediskube.io
      - rediszonespreads.rediskube.io
    verbs: [get]

# In its own namespace.
leader:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]

# In the catalog's namespace, for the pools and spreads that clusters name.
catalog_reader:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]

# The last three are left out with --no-catalog. Pools, taints, spreads and nodes have no namespace.
catalog:
  - apiGroups: [rediskube.io]
    resources: [redisnodepools, redistaints, rediszonespreads]
    verbs: [get, list, watch, patch]
  - apiGroups: [rediskube.io]
    resources: [redisnodepools/status, redistaints/status, rediszonespreads/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]

# In the catalog's namespace.
catalog_writer:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, update, delete]

# In the namespace default, which gets the events of objects that have none.
catalog_events:
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
