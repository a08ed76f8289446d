# The rights for plan, apply and destroy, held by the service account rediskube/apply.
apiVersion: v1
kind: Namespace
metadata: { name: rediskube }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: apply, namespace: rediskube }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: rediskube-apply }
rules:
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [""]
    resources: [services, persistentvolumeclaims]
    verbs: [get, list, create, patch, delete]
  # The Services that a takeover has kept.
  - apiGroups: [""]
    resources: [services]
    verbs: [update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, update, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, create, patch, delete]
  # Only for an external of the type tls_route.
  - apiGroups: [gateway.networking.k8s.io]
    resources: [tlsroutes]
    verbs: [get, list, create, patch, delete]
  # Only for exporter.monitor and exporter.alerts.
  - apiGroups: [monitoring.coreos.com]
    resources: [podmonitors, servicemonitors, prometheusrules]
    verbs: [get, list, create, patch, delete]
  # Only for backup.schedule. Kubernetes lets a Role grant only what its writer holds, and the other
  # rules here cover the backup's Role, so neither escalate nor bind is needed.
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
  # create is for the dry run that asks admission about the pods. Without patch, an apply that adds or
  # moves a member waits a minute or two longer, for the kubelets to refresh the pods' files.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, create, patch, delete]
  # Without this, or without patch on pods, a change of cpu or memory restarts the members.
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [events, resourcequotas, limitranges]
    verbs: [list]
---
# Repeat this in each namespace that holds a cluster, and in the provider's catalog_namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: rediskube-apply, namespace: default }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rediskube-apply }
subjects: [{ kind: ServiceAccount, name: apply, namespace: rediskube }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: rediskube-apply-everywhere }
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
  # Only for pools and taints.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods, namespaces, persistentvolumes]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: rediskube-apply-everywhere }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rediskube-apply-everywhere }
subjects: [{ kind: ServiceAccount, name: apply, namespace: rediskube }]
