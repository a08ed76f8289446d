# The rights for plan and `status`, held by the service account rediskube/drift.
# They change no Kubernetes object. But the check logs in to each server, so whoever holds them can
# read the namespace's Secrets and use Redis.
apiVersion: v1
kind: Namespace
metadata: { name: rediskube }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: drift, namespace: rediskube }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: rediskube-drift }
rules:
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [list]
  # Only for a Redis that something else made.
  - apiGroups: ["", apps]
    resources: [pods, statefulsets, deployments]
    verbs: [get]
  - apiGroups: [""]
    resources: [services, configmaps]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list]
  # Only for an external of the type tls_route.
  - apiGroups: [gateway.networking.k8s.io]
    resources: [tlsroutes]
    verbs: [get, list]
  # Only for exporter.monitor and exporter.alerts.
  - apiGroups: [monitoring.coreos.com]
    resources: [podmonitors, servicemonitors, prometheusrules]
    verbs: [get, list]
  # Only for backup.schedule.
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims, events, resourcequotas, limitranges]
    verbs: [list]
---
# Repeat this in each namespace that holds a cluster, and in the provider's catalog_namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: rediskube-drift, namespace: default }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rediskube-drift }
subjects: [{ kind: ServiceAccount, name: drift, namespace: rediskube }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: rediskube-drift-everywhere }
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods, namespaces, persistentvolumes]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: rediskube-drift-everywhere }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rediskube-drift-everywhere }
subjects: [{ kind: ServiceAccount, name: drift, namespace: rediskube }]
