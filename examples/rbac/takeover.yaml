# What rediskube/apply needs beyond apply.yaml to take over a Redis that something else made.
# Delete it afterwards.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: rediskube-takeover }
rules:
  - apiGroups: [apps]
    resources: [deployments, replicasets, daemonsets]
    verbs: [get, list, delete]
  - apiGroups: [""]
    resources: [services, secrets, persistentvolumeclaims]
    verbs: [patch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
  # To find the Services that list the original pods' addresses.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [redis.redis.opstreelabs.in, databases.spotahome.com, db.payu.com]
    resources: ["*"]
    verbs: [get]
---
# Repeat this in each namespace that holds such a Redis.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: rediskube-takeover, namespace: default }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rediskube-takeover }
subjects: [{ kind: ServiceAccount, name: apply, namespace: rediskube }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: rediskube-takeover-everywhere }
rules:
  - apiGroups: [apps]
    resources: [deployments, replicasets, daemonsets]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # To find the ExternalName Services of other namespaces that name the original pods.
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  # With this, a wrong import id is answered with the ids that exist.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: rediskube-takeover-everywhere }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rediskube-takeover-everywhere }
subjects: [{ kind: ServiceAccount, name: apply, namespace: rediskube }]
