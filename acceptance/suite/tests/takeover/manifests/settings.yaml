apiVersion: v1
kind: ConfigMap
metadata: {name: events}
data:
  redis.conf: |
    protected-mode no
    client-output-buffer-limit pubsub 512mb 128mb 120
    client-query-buffer-limit 2gb
    lua-time-limit 60000
    lazyfree-lazy-user-del yes
    hash-max-listpack-entries 1024
    timeout 600
    replica-read-only no
    watchdog-period 60000
---
apiVersion: v1
kind: Service
metadata: {name: events}
spec: {selector: {app: events}, ports: [{port: 6379}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: events}
spec:
  serviceName: events
  selector: {matchLabels: {app: events}}
  template:
    metadata: {labels: {app: events}}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
      - name: redis
        image: redis:7.2.11
        args: [redis-server, /conf/redis.conf]
        ports: [{containerPort: 6379}]
        volumeMounts: [{name: conf, mountPath: /conf}]
      volumes: [{name: conf, configMap: {name: events}}]
---
apiVersion: v1
kind: Service
metadata: {name: events-alias}
spec: {type: ExternalName, externalName: events-0.events.default.svc.cluster.local}
---
apiVersion: v1
kind: Service
metadata: {name: events-alias, namespace: kube-public}
spec: {type: ExternalName, externalName: events-0.events.default.svc.cluster.local}
