# What the fuzz tests start from: every kind that placement reads.
kind: List
items:
- kind: Node
  metadata: {name: a, labels: {topology.kubernetes.io/zone: a, kubernetes.io/os: linux}}
  status: {allocatable: {cpu: 4, memory: 8Gi, ephemeral-storage: 1e10, pods: "110"}}
- kind: Node
  metadata: {name: b, labels: {topology.kubernetes.io/zone: b, kubernetes.io/os: linux}}
  spec: {taints: [{key: spot, effect: PreferNoSchedule}]}
  status: {capacity: {cpu: 3500m, memory: 6G, pods: 30}, conditions: [{type: Ready, status: "True"}]}
- kind: Pod
  metadata: {name: web, namespace: default}
  spec:
    nodeName: a
    overhead: {cpu: 10m}
    initContainers: [{name: mesh, restartPolicy: Always, resources: {limits: {memory: 64Mi}}}]
    containers: [{name: app, resources: {requests: {cpu: 0.5, memory: 1Gi}}}]
    affinity:
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: topology.kubernetes.io/zone
          labelSelector: {matchExpressions: [{key: app, operator: In, values: [web]}]}
- kind: Pod
  metadata: {name: db-0-0-0, labels: {rediskube.io/cluster: db, rediskube.io/member: db-0-0}}
  spec:
    nodeName: b
    containers: [{name: redis, resources: {requests: {cpu: 100m, memory: 256Mi}}}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-0-0}}]
  status: {phase: Running}
- {kind: Namespace, metadata: {name: default, labels: {team: shop}}}
- kind: ResourceQuota
  metadata: {name: team}
  spec: {hard: {pods: 50, requests.memory: 20Gi, requests.storage: 1Ti, secrets: 10}}
  status: {used: {pods: 2, requests.memory: 2Gi}}
- kind: LimitRange
  metadata: {name: bounds}
  spec: {limits: [{type: Container, max: {memory: 4Gi}, maxLimitRequestRatio: {memory: 2}}]}
- kind: PersistentVolumeClaim
  metadata: {name: data-db-0-0}
  spec: {volumeName: v, storageClassName: disk, resources: {requests: {storage: 1Gi}}}
- kind: PersistentVolume
  metadata: {name: v}
  spec:
    capacity: {storage: 1Gi}
    csi: {driver: disk}
    claimRef: {name: data-db-0-0}
    nodeAffinity:
      required:
        nodeSelectorTerms:
        - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata:
    name: disk
    creationTimestamp: "2025-01-01T00:00:00Z"
    annotations: {storageclass.kubernetes.io/is-default-class: "true"}
  provisioner: disk
  volumeBindingMode: WaitForFirstConsumer
- {kind: CSINode, metadata: {name: b}, spec: {drivers: [{name: disk, allocatable: {count: 8}}]}}
- {kind: CSIDriver, metadata: {name: disk}, spec: {storageCapacity: true}}
- {kind: CSIStorageCapacity, metadata: {name: c}, storageClassName: disk, nodeTopology: {}, capacity: 9Ti}
- kind: VolumeAttachment
  metadata: {name: t}
  spec: {attacher: disk, nodeName: b, source: {persistentVolumeName: v}}
