apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: redisclusters.rediskube.io
spec:
  group: rediskube.io
  names:
    categories:
    - crossplane
    - managed
    - rediskube
    kind: RedisCluster
    plural: redisclusters
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.atProvider.shards
      name: Shards
      type: integer
    - jsonPath: .status.atProvider.survives
      name: Survives
      type: string
    - jsonPath: .status.atProvider.endpoints.host
      name: Endpoint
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
        description: >-
          A Redis or Valkey cluster, placed at plan time so that it fits and survives
          what it is asked to.
        properties:
          spec:
            description: What is wanted, and what the controller may do about it.
            properties:
              forProvider:
                description: >-
                  A Redis or Valkey cluster, placed at plan time so that it fits and survives
                  what it is asked to.
                properties:
                  acceptDataLoss:
                    description: "Lets an apply repair the cluster even where that discards data. Set it for one apply, when an error asks for it. Default: `false`."
                    type: boolean
                  acl:
                    description: Further users.
                    properties:
                      configMapName:
                        description: An existing ConfigMap that holds an ACL file.
                        type: string
                      key:
                        description: "The file's key in that Secret or ConfigMap. Default: `users.acl`."
                        type: string
                      secretName:
                        description: An existing Secret that holds an ACL file.
                        type: string
                      users:
                        additionalProperties:
                          properties:
                            rules:
                              description: >-
                                What the user may do, as in `ACL SETUSER`, such as `~app:* +@read`. It holds no
                                password.
                              type: string
                            secretKey:
                              description: "The password's key in that Secret. Default: `password`."
                              type: string
                            secretName:
                              description: An existing Secret that holds the user's password.
                              type: string
                          required:
                          - rules
                          type: object
                        description: >-
                          Users by name. An entry `default` restricts the default user, whose password
                          comes from `auth`.
                        type: object
                    type: object
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for every pod.
                    type: object
                  architectures:
                    description: >-
                      The architectures that the image runs on, such as `amd64` and `arm64`. Unset
                      allows all.
                    items:
                      type: string
                    type: array
                  auth:
                    description: The default user's password.
                    properties:
                      enabled:
                        description: "Whether clients need a password. Default: `true`."
                        type: boolean
                      keepPrevious:
                        description: "Whether the password before the last change still works, for the default user and for each user in `acl`. Set it to false once all clients have moved. Default: `false`."
                        type: boolean
                      passwordWoVersion:
                        description: Change this number to generate a new password.
                        minimum: 0
                        type: integer
                      secretKey:
                        description: "The password's key in that Secret. Default: `password`."
                        type: string
                      secretName:
                        description: >-
                          An existing Secret that holds the password. Unset, the provider keeps one of
                          its own.
                        type: string
                    type: object
                  backup:
                    description: Where the cluster is backed up, and when.
                    properties:
                      image:
                        description: The image of this provider, which the CronJob runs.
                        type: string
                      keep:
                        description: >-
                          How many of this cluster's backups to keep. The older ones are deleted after
                          each backup. Unset keeps all.
                        minimum: 0
                        type: integer
                      onDestroy:
                        description: "Whether a destroy takes a backup first, and deletes nothing if that fails. Default: `false`."
                        type: boolean
                      podAnnotations:
                        additionalProperties:
                          type: string
                        description: Annotations for the CronJob's pod, beyond the cluster's `annotations`.
                        type: object
                      podLabels:
                        additionalProperties:
                          type: string
                        description: Labels for the CronJob's pod, beyond the cluster's `labels`.
                        type: object
                      resources:
                        description: The size of the CronJob's pod, which placement counts.
                        properties:
                          cpu:
                            description: "The cpu request. Default: `100m`."
                            x-kubernetes-int-or-string: true
                          cpuLimit:
                            description: A cpu limit. Unset is none.
                            x-kubernetes-int-or-string: true
                          memory:
                            description: >-
                              The memory request, which is also the limit. Unset is 128Mi, and 4Mi more for
                              each shard.
                            x-kubernetes-int-or-string: true
                        type: object
                      schedule:
                        description: >-
                          When a CronJob takes a backup, in UTC, such as `0 * * * *` or `@daily`. It
                          needs `image`.
                        type: string
                      secretName:
                        description: >-
                          A Secret in the cluster's namespace with the storage's keys, endpoint and
                          region. What it leaves out comes from the environment of whoever takes the backup, as
                          a workload identity does.
                        type: string
                      serviceAccountAnnotations:
                        additionalProperties:
                          type: string
                        description: >-
                          Annotations for the service account `NAME-backup`, such as those of a workload
                          identity.
                        type: object
                      serviceAccountName:
                        description: >-
                          An existing service account for the CronJob's pod, which is given the rights
                          that a backup needs. Unset creates `NAME-backup`.
                        type: string
                      timeout:
                        description: How long a scheduled backup may take. Unset is `1h`.
                        type: string
                      url:
                        description: >-
                          Where backups go, such as `s3://bucket/redis`. The schemes are `s3`, `gs`, `az`
                          and `file`. Each backup is a folder under `NAMESPACE/NAME` there.
                        type: string
                    required:
                    - url
                    type: object
                  capacityCheck:
                    description: "`warn` turns a lack of room into a warning and leaves the choice of nodes to the scheduler. One of `enforce`, `warn`. Default: `enforce`."
                    enum:
                    - enforce
                    - warn
                    type: string
                  clusterDomain:
                    description: "The Kubernetes cluster's DNS domain. Default: `cluster.local`."
                    type: string
                  config:
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    description: >-
                      Server settings, as in `redis.conf`. The plan checks them against the engine,
                      and they are changed live where the server allows it.
                    type: object
                  deletionProtection:
                    description: "Refuses to destroy or replace the cluster until an apply has set it to false. Default: `false`."
                    type: boolean
                  engine:
                    description: "The server to run. One of `redis`, `valkey`. Default: `redis`."
                    enum:
                    - redis
                    - valkey
                    type: string
                  env:
                    additionalProperties:
                      type: string
                    description: Environment variables for each data member's server.
                    type: object
                  exporter:
                    description: A Prometheus exporter beside each data member.
                    properties:
                      alerts:
                        description: >-
                          Alert rules for the cluster, as a PrometheusRule. Unset is none, and `{}` is
                          all of them.
                        properties:
                          enabled:
                            description: "Whether to create the PrometheusRule. Default: `true`."
                            type: boolean
                          exclude:
                            description: The names of the alerts to leave out.
                            items:
                              description: >-
                                One of `RedisDown`, `RedisSlotsUnserved`, `RedisShardHasNoPrimary`,
                                `RedisShardHasTwoPrimaries`, `RedisWritesRefused`, `RedisPersistenceFailing`,
                                `RedisMemberDown`, `RedisMembersMissing`, `RedisMemberRestarting`, `RedisReplicaDisconnected`,
                                `RedisReplicaLagging`, `RedisMemoryNearlyFull`, `RedisConnectionsNearLimit`,
                                `RedisBackupOverdue`, `RedisBackupFailing`.
                              enum:
                              - RedisDown
                              - RedisSlotsUnserved
                              - RedisShardHasNoPrimary
                              - RedisShardHasTwoPrimaries
                              - RedisWritesRefused
                              - RedisPersistenceFailing
                              - RedisMemberDown
                              - RedisMembersMissing
                              - RedisMemberRestarting
                              - RedisReplicaDisconnected
                              - RedisReplicaLagging
                              - RedisMemoryNearlyFull
                              - RedisConnectionsNearLimit
                              - RedisBackupOverdue
                              - RedisBackupFailing
                              type: string
                            type: array
                          labels:
                            additionalProperties:
                              type: string
                            description: >-
                              Labels for every alert, by which Alertmanager routes it. A `severity` here
                              replaces each alert's own.
                            type: object
                          memoryPercent:
                            description: "The percentage of `maxmemory` above which `RedisMemoryNearlyFull` fires. Default: `90`."
                            minimum: 0
                            type: integer
                        type: object
                      enabled:
                        description: "Whether to run the exporter. Default: `false`."
                        type: boolean
                      image:
                        description: "The exporter's image. Default: `docker.io/oliver006/redis_exporter:v1.77.0`."
                        type: string
                      monitor:
                        description: >-
                          The object that tells the Prometheus Operator of the exporters. Unset is none.
                          One of `ServiceMonitor`, `PodMonitor`.
                        enum:
                        - ServiceMonitor
                        - PodMonitor
                        type: string
                      monitorLabels:
                        additionalProperties:
                          type: string
                        description: Labels for the monitor and the PrometheusRule, by which Prometheus selects them.
                        type: object
                      resources:
                        description: The exporter's size.
                        properties:
                          cpu:
                            description: "The cpu request. Default: `50m`."
                            x-kubernetes-int-or-string: true
                          cpuLimit:
                            description: A cpu limit. Unset is none.
                            x-kubernetes-int-or-string: true
                          memory:
                            description: "The memory request, which is also the limit. Default: `64Mi`."
                            x-kubernetes-int-or-string: true
                        type: object
                    type: object
                  external:
                    description: >-
                      A way in for clients outside Kubernetes. In Sentinel mode it turns the proxies
                      on.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations for each Service, or for each TLSRoute.
                        type: object
                      dnsDelaySeconds:
                        description: "How long a running cluster waits for DNS before a member announces the name of a new load balancer. Default: `90`."
                        minimum: 0
                        type: integer
                      domain:
                        description: >-
                          The cluster is `NAME.DOMAIN`, and in cluster mode each member has a name beside
                          that. Cluster mode and TLSRoutes need it.
                        type: string
                      gateway:
                        description: The Gateway of the TLSRoutes. It needs a TLS listener in the mode Passthrough.
                        properties:
                          name:
                            description: The Gateway's name.
                            type: string
                          namespace:
                            description: Its namespace. Unset is the cluster's.
                            type: string
                          port:
                            description: >-
                              The listener's port. Unset is `tls.port`, and in cluster mode it can be no
                              other.
                            maximum: 65535
                            minimum: 0
                            type: integer
                          sectionName:
                            description: The name of one of its listeners. Unset is any that has the port.
                            type: string
                        required:
                        - name
                        type: object
                      nodePort:
                        description: The number of the node port. Unset lets Kubernetes choose.
                        maximum: 65535
                        minimum: 0
                        type: integer
                      sourceRanges:
                        description: >-
                          The addresses that a load balancer admits, such as `10.0.0.0/8`. Unset is all.
                          They do not limit who can reach its node ports.
                        items:
                          type: string
                        type: array
                      type:
                        description: >-
                          Services of type LoadBalancer, TLSRoutes on a `gateway` or, outside cluster
                          mode, a Service of type NodePort. One of `load_balancer`, `node_port`, `tls_route`.
                        enum:
                        - load_balancer
                        - node_port
                        - tls_route
                        type: string
                    required:
                    - type
                    type: object
                  image:
                    description: >-
                      Any image that holds the server, its CLI and a POSIX shell, in place of
                      `version`.
                    type: string
                  imagePullSecrets:
                    description: The Secrets with which the images are pulled.
                    items:
                      type: string
                    type: array
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels for every object and pod of the cluster.
                    type: object
                  mode:
                    description: "Redis Cluster, a primary with replicas and sentinels, or one member. It cannot change once the cluster exists. One of `cluster`, `sentinel`, `standalone`. Default: `cluster`."
                    enum:
                    - cluster
                    - sentinel
                    - standalone
                    type: string
                  networkPolicy:
                    description: Who may reach the pods.
                    properties:
                      enabled:
                        description: "Whether to create a NetworkPolicy that admits only the members and the pods in `from`. Default: `false`."
                        type: boolean
                      from:
                        description: >-
                          The pods that may reach the servers and the exporter. Unset is every pod of the
                          namespace.
                        items:
                          properties:
                            cidr:
                              description: A range of addresses in place of pods, such as that of a load balancer.
                              type: string
                            namespaceLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                The labels of their namespaces. Unset is the cluster's namespace, and `{}` is
                                all.
                              type: object
                            podLabels:
                              additionalProperties:
                                type: string
                              description: Their own labels. Unset is any.
                              type: object
                          type: object
                        type: array
                    type: object
                  nodePool:
                    description: The name of the RedisNodePool to run on. Unset allows every node.
                    type: string
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that a node must have, beyond those of the pool.
                    type: object
                  plaintextPort:
                    description: >-
                      The port for clients without TLS. Unset is 6379. The sentinels listen on this
                      port plus 20000.
                    maximum: 65535
                    minimum: 0
                    type: integer
                  primary:
                    description: Where home primaries run, when that differs from the rest.
                    properties:
                      nodePool:
                        description: Replaces the cluster's `nodePool`.
                        type: string
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Replaces the cluster's `nodeSelector`.
                        type: object
                      tolerations:
                        description: Replaces the cluster's `tolerations`.
                        items:
                          description: Lets pods onto nodes with a matching taint.
                          properties:
                            effect:
                              description: >-
                                The taint's effect. Unset matches every effect. One of `NoSchedule`,
                                `PreferNoSchedule`, `NoExecute`.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              type: string
                            key:
                              description: The taint's key. Unset, with `Exists`, matches every key.
                              type: string
                            operator:
                              description: "`Equal` compares `value`; `Exists` matches any value. One of `Equal`, `Exists`. Default: `Equal`."
                              enum:
                              - Equal
                              - Exists
                              type: string
                            tolerationSeconds:
                              description: >-
                                How long a pod stays on a node after a `NoExecute` taint arrives. Unset is for
                                ever.
                              type: integer
                            value:
                              description: The taint's value.
                              type: string
                          type: object
                        type: array
                    type: object
                  priorityClassName:
                    description: The priority class of every pod.
                    type: string
                  replica:
                    description: Where the other data members run, when that differs from the rest.
                    properties:
                      nodePool:
                        description: Replaces the cluster's `nodePool`.
                        type: string
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Replaces the cluster's `nodeSelector`.
                        type: object
                      tolerations:
                        description: Replaces the cluster's `tolerations`.
                        items:
                          description: Lets pods onto nodes with a matching taint.
                          properties:
                            effect:
                              description: >-
                                The taint's effect. Unset matches every effect. One of `NoSchedule`,
                                `PreferNoSchedule`, `NoExecute`.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              type: string
                            key:
                              description: The taint's key. Unset, with `Exists`, matches every key.
                              type: string
                            operator:
                              description: "`Equal` compares `value`; `Exists` matches any value. One of `Equal`, `Exists`. Default: `Equal`."
                              enum:
                              - Equal
                              - Exists
                              type: string
                            tolerationSeconds:
                              description: >-
                                How long a pod stays on a node after a `NoExecute` taint arrives. Unset is for
                                ever.
                              type: integer
                            value:
                              description: The taint's value.
                              type: string
                          type: object
                        type: array
                    type: object
                  replicasPerShard:
                    description: "Replicas beside each primary: 1 by default, and 0 in standalone mode."
                    minimum: 0
                    type: integer
                  resources:
                    description: The size of each data member, exporter and sidecars aside.
                    properties:
                      cpu:
                        description: "The cpu request. Default: `100m`."
                        x-kubernetes-int-or-string: true
                      cpuLimit:
                        description: A cpu limit. Unset is none.
                        x-kubernetes-int-or-string: true
                      memory:
                        description: "The memory request, which is also the limit. Default: `256Mi`."
                        x-kubernetes-int-or-string: true
                    type: object
                  restore:
                    description: >-
                      The data that a new cluster starts with. It is read at create only, so changing
                      or removing it later does nothing.
                    properties:
                      secretName:
                        description: >-
                          A Secret in the cluster's namespace with the storage's keys, endpoint and
                          region. Unset is `backup.secretName`.
                        type: string
                      url:
                        description: >-
                          One backup, a cluster's folder of backups, which stands for its newest, an
                          `.rdb` file or a folder of such files.
                        type: string
                    required:
                    - url
                    type: object
                  securityContext:
                    description: The user and groups of every pod.
                    properties:
                      assignedIds:
                        description: "Leaves the three ids below unset, for a platform such as OpenShift that assigns its own. Default: `false`."
                        type: boolean
                      fsGroup:
                        description: "The group that owns the volumes. Default: `999`."
                        minimum: 0
                        type: integer
                      runAsGroup:
                        description: "The group that every container runs as. Default: `999`."
                        minimum: 0
                        type: integer
                      runAsUser:
                        description: "The user that every container runs as. Default: `999`."
                        minimum: 0
                        type: integer
                    type: object
                  sentinel:
                    description: The sentinels, in Sentinel mode.
                    properties:
                      auth:
                        description: "Whether the sentinels ask the default user for its password. Its commands there only read. Default: `true`."
                        type: boolean
                      count:
                        description: "The number of sentinels. Default: `3`."
                        minimum: 0
                        type: integer
                      downAfterMs:
                        description: "For how many milliseconds the primary must be silent before it counts as down. Default: `5000`."
                        minimum: 0
                        type: integer
                      masterName:
                        description: >-
                          The name that clients ask the sentinels for. Unset is `NAME.NAMESPACE`. It
                          cannot be changed later.
                        type: string
                      nodePool:
                        description: Replaces the cluster's `nodePool` for sentinels and proxies.
                        type: string
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Replaces the cluster's `nodeSelector` for sentinels and proxies.
                        type: object
                      proxy:
                        description: HAProxy pods behind `primaryHost`, for clients that do not speak Sentinel.
                        properties:
                          count:
                            description: "The number of proxies. Default: `2`."
                            minimum: 0
                            type: integer
                          enabled:
                            description: "Whether to run the proxies. Default: `true`."
                            type: boolean
                          image:
                            description: "The HAProxy image. Default: `docker.io/library/haproxy:3.2`."
                            type: string
                          resources:
                            description: The size of each proxy.
                            properties:
                              cpu:
                                description: "The cpu request. Default: `50m`."
                                x-kubernetes-int-or-string: true
                              cpuLimit:
                                description: A cpu limit. Unset is none.
                                x-kubernetes-int-or-string: true
                              memory:
                                description: "The memory request, which is also the limit. Default: `64Mi`."
                                x-kubernetes-int-or-string: true
                            type: object
                        type: object
                      quorum:
                        description: How many sentinels must agree that the primary is down. Unset is a majority.
                        minimum: 0
                        type: integer
                      resources:
                        description: The size of each sentinel.
                        properties:
                          cpu:
                            description: "The cpu request. Default: `50m`."
                            x-kubernetes-int-or-string: true
                          cpuLimit:
                            description: A cpu limit. Unset is none.
                            x-kubernetes-int-or-string: true
                          memory:
                            description: "The memory request, which is also the limit. Default: `64Mi`."
                            x-kubernetes-int-or-string: true
                        type: object
                      tolerations:
                        description: Replaces the cluster's `tolerations` for sentinels and proxies.
                        items:
                          description: Lets pods onto nodes with a matching taint.
                          properties:
                            effect:
                              description: >-
                                The taint's effect. Unset matches every effect. One of `NoSchedule`,
                                `PreferNoSchedule`, `NoExecute`.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              type: string
                            key:
                              description: The taint's key. Unset, with `Exists`, matches every key.
                              type: string
                            operator:
                              description: "`Equal` compares `value`; `Exists` matches any value. One of `Equal`, `Exists`. Default: `Equal`."
                              enum:
                              - Equal
                              - Exists
                              type: string
                            tolerationSeconds:
                              description: >-
                                How long a pod stays on a node after a `NoExecute` taint arrives. Unset is for
                                ever.
                              type: integer
                            value:
                              description: The taint's value.
                              type: string
                          type: object
                        type: array
                    type: object
                  serviceAccountName:
                    description: The service account of every pod. Its token is not mounted.
                    type: string
                  serviceName:
                    description: The name of the Service that `host` names. Unset is the cluster's name.
                    type: string
                  shards:
                    description: "The number of shards: 3 by default in cluster mode, otherwise 1."
                    minimum: 0
                    type: integer
                  sidecars:
                    additionalProperties:
                      properties:
                        args:
                          description: Replaces the image's arguments.
                          items:
                            type: string
                          type: array
                        command:
                          description: Replaces the image's entrypoint.
                          items:
                            type: string
                          type: array
                        env:
                          additionalProperties:
                            type: string
                          description: Its environment variables.
                          type: object
                        image:
                          description: The container's image.
                          type: string
                        resources:
                          description: Its size, which placement counts.
                          properties:
                            cpu:
                              description: "The cpu request. Default: `50m`."
                              x-kubernetes-int-or-string: true
                            cpuLimit:
                              description: A cpu limit. Unset is none.
                              x-kubernetes-int-or-string: true
                            memory:
                              description: "The memory request, which is also the limit. Default: `64Mi`."
                              x-kubernetes-int-or-string: true
                          type: object
                      required:
                      - image
                      type: object
                    description: Further containers for each data member, by name.
                    type: object
                  storage:
                    description: Each data member's volume.
                    properties:
                      class:
                        description: The storage class. Unset takes the default class.
                        type: string
                      enabled:
                        description: "Whether data outlives a pod. When false, a restarted member starts empty. Default: `true`."
                        type: boolean
                      retain:
                        description: "Whether the volumes outlive a destroy. A member that a change removes or moves always loses its own. Default: `true`."
                        type: boolean
                      size:
                        description: "The size of each volume. It can grow but not shrink. Default: `1Gi`."
                        x-kubernetes-int-or-string: true
                    type: object
                  survive:
                    description: >-
                      The loss to survive, in place of a `zoneSpread`. With neither, `best_effort`.
                      One of `zone`, `node`, `best_effort`.
                    enum:
                    - zone
                    - node
                    - best_effort
                    type: string
                  takeover:
                    description: "For an imported Redis that something else made: `observe` changes nothing, `replicate` adds new members as replicas and can be turned back, and `complete` fails over to them and retires the original servers. One of `observe`, `replicate`, `complete`. Default: `observe`."
                    enum:
                    - observe
                    - replicate
                    - complete
                    type: string
                  timeouts:
                    description: How long each operation may take.
                    properties:
                      create:
                        description: "How long a create may take, such as `90s`, `20m` or `1h30m`. Default: `20m`."
                        type: string
                      delete:
                        description: "How long a destroy may take. Default: `10m`."
                        type: string
                      update:
                        description: "How long an update may take. Default: `2h`."
                        type: string
                    type: object
                  tls:
                    description: >-
                      TLS for clients, replication, the cluster bus and the sentinels. A running
                      cluster turns it on or off in stages.
                    properties:
                      clientAuth:
                        description: "Whether clients must show a certificate from the same CA. Default: `false`."
                        type: boolean
                      mode:
                        description: "`require`, the default, opens only the TLS port. `allow` and `prefer` open the plaintext port too, and with `prefer` the members use TLS among themselves. A running cluster goes one stage at a time. One of `allow`, `prefer`, `require`."
                        enum:
                        - allow
                        - prefer
                        - require
                        type: string
                      port:
                        description: The port for TLS. Unset is 6379. The sentinels listen on this port plus 20000.
                        maximum: 65535
                        minimum: 0
                        type: integer
                      secretName:
                        description: >-
                          A Secret with `tls.crt`, `tls.key` and `ca.crt`. The certificate must cover
                          `*.NAME-members.NAMESPACE.svc.DOMAIN`, and serve for both server and client
                          authentication.
                        type: string
                    required:
                    - secretName
                    type: object
                  tolerations:
                    description: Tolerations, beyond those of the pool.
                    items:
                      description: Lets pods onto nodes with a matching taint.
                      properties:
                        effect:
                          description: >-
                            The taint's effect. Unset matches every effect. One of `NoSchedule`,
                            `PreferNoSchedule`, `NoExecute`.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          description: The taint's key. Unset, with `Exists`, matches every key.
                          type: string
                        operator:
                          description: "`Equal` compares `value`; `Exists` matches any value. One of `Equal`, `Exists`. Default: `Equal`."
                          enum:
                          - Equal
                          - Exists
                          type: string
                        tolerationSeconds:
                          description: >-
                            How long a pod stays on a node after a `NoExecute` taint arrives. Unset is for
                            ever.
                          type: integer
                        value:
                          description: The taint's value.
                          type: string
                      type: object
                    type: array
                  version:
                    description: >-
                      The tag of the engine's official image. Unset takes the provider's default when
                      the cluster is created, and keeps it.
                    type: string
                  volumes:
                    additionalProperties:
                      properties:
                        configMapName:
                          description: The ConfigMap that it holds.
                          type: string
                        mountPath:
                          description: Where the server and the sidecars find it.
                          type: string
                        secretName:
                          description: >-
                            The Secret that it holds. With neither this nor `configMapName`, it is an empty
                            folder.
                          type: string
                      required:
                      - mountPath
                      type: object
                    description: Further volumes for each data member, by name.
                    type: object
                  zoneSpread:
                    description: The name of the RedisZoneSpread to follow.
                    type: string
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
              maxDisruption:
                description: "A change that may disturb more than this waits for the annotation rediskube.io/approve. It does not limit repairs. Default: `move`, so that none waits."
                enum:
                - none
                - failover
                - restart
                - move
                type: string
              writeConnectionSecretToRef:
                description: A Secret in this namespace that gets the endpoint, port, username and password.
                properties:
                  name:
                    description: The Secret's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - name
                type: object
            required:
            - forProvider
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the controller last found.
            properties:
              atProvider:
                description: The cluster as it is now, and the plan for it.
                properties:
                  accident:
                    description: >-
                      Tells the approval of one accident, such as a deleted record, from that of the
                      next.
                    type: string
                  applied:
                    description: A digest of the arguments that the cluster has, in case its record is deleted.
                    type: string
                  awaitsApproval:
                    description: The value of the annotation `rediskube.io/approve` for which the change waits.
                    type: string
                  changes:
                    description: >-
                      A line for each thing that the waiting or running change will do, and for each
                      risk.
                    items:
                      type: string
                    type: array
                  connectionSecret:
                    description: The connection Secret that has been written.
                    type: string
                  consentIsSpent:
                    description: >-
                      A change with `acceptDataLoss` has stalled, and is not tried again while that
                      is set.
                    type: boolean
                  disruption:
                    description: >-
                      The most that this change may disturb. One of `none`, `failover`, `restart`,
                      `move`.
                    type: string
                  endpoints:
                    description: Where clients connect.
                    properties:
                      externalHost:
                        description: "Where outside clients connect: `NAME.DOMAIN`, or else the load balancer's address. Null with no `external`, and for a node port with no domain."
                        type: string
                      externalPort:
                        description: The port for outside clients. Null with no `external`.
                        type: integer
                      host:
                        description: >-
                          The DNS name of the Service over the ready members; in Sentinel mode, over the
                          sentinels.
                        type: string
                      masterName:
                        description: The name to ask the sentinels for. Null outside Sentinel mode.
                        type: string
                      port:
                        description: >-
                          The port of `host`. While two are open, it is the one that the members use
                          among themselves.
                        type: integer
                      primaryHost:
                        description: >-
                          A DNS name that always leads to the primary. Null in cluster mode, and in
                          Sentinel mode with no `sentinel.proxy`.
                        type: string
                      replicaHost:
                        description: >-
                          A DNS name that leads to the replicas that are in sync, or else to the primary.
                          Null where `primaryHost` is.
                        type: string
                      secretName:
                        description: "The Secret with the password: the provider's own, with the keys `username` and `password`, or `auth.secretName`. Null with auth off."
                        type: string
                      seedAddresses:
                        description: "`HOST:PORT` addresses from which a client can discover the members. They outlast any change."
                        items:
                          type: string
                        type: array
                    type: object
                  findings:
                    description: The ways in which the cluster differs from its arguments.
                    items:
                      type: string
                    type: array
                  incidents:
                    description: >-
                      What needs attention and is no drift, such as a member that was killed for lack
                      of memory.
                    items:
                      type: string
                    type: array
                  layout:
                    description: Every member as this change will leave it.
                    items:
                      description: A member as outputs show it.
                      properties:
                        name:
                          description: The member's name, which is also its StatefulSet's.
                          type: string
                        node:
                          description: Its node; null while it has none.
                          type: string
                        role:
                          description: Its role. One of `primary`, `replica`, `sentinel`, `proxy`.
                          type: string
                        shard:
                          description: Its shard; null for a sentinel or proxy.
                          type: integer
                        zone:
                          description: Its zone; null on a node with no zone label.
                          type: string
                      type: object
                    type: array
                  layoutSurvives:
                    description: The loss that this layout survives. One of `nothing`, `node`, `zone`.
                    type: string
                  members:
                    description: Every member, with its present role, node and zone.
                    items:
                      description: A member as outputs show it.
                      properties:
                        name:
                          description: The member's name, which is also its StatefulSet's.
                          type: string
                        node:
                          description: Its node; null while it has none.
                          type: string
                        role:
                          description: Its role. One of `primary`, `replica`, `sentinel`, `proxy`.
                          type: string
                        shard:
                          description: Its shard; null for a sentinel or proxy.
                          type: integer
                        zone:
                          description: Its zone; null on a node with no zone label.
                          type: string
                      type: object
                    type: array
                  owner:
                    description: Who may change the cluster.
                    type: string
                  owns:
                    description: >-
                      The name of the cluster that this object owns. It is unset while the object
                      owns none.
                    type: string
                  remedies:
                    description: For a change that does not fit. Each was planned, and is enough by itself.
                    items:
                      type: string
                    type: array
                  shards:
                    description: The number of shards.
                    type: integer
                  survives:
                    description: >-
                      The loss that the healthy members survive in their present roles. One of
                      `nothing`, `node`, `zone`.
                    type: string
                  warnings:
                    description: What the plan of this change warns of.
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
        x-kubernetes-validations:
        - message: spec.forProvider.mode cannot change once the cluster exists
          rule: "!has(oldSelf.status) || !has(oldSelf.status.atProvider) || !has(oldSelf.status.atProvider.owns) || (has(self.spec.forProvider.mode) ? self.spec.forProvider.mode : 'cluster') == (has(oldSelf.spec.forProvider.mode) ? oldSelf.spec.forProvider.mode : 'cluster')"
    served: true
    storage: true
    subresources:
      status: {}
