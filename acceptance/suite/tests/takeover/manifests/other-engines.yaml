apiVersion: v1
kind: Pod
metadata: {name: eight}
spec:
  subdomain: pods
  containers:
  - name: redis
    image: redis:8.8.0
    args: [redis-server, --protected-mode, "no", --lazyfree-lazy-expire, "yes", --lazyfree-lazy-eviction, "no", --repl-backlog-size, 256mb]
    readinessProbe: {tcpSocket: {port: 6379}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: eight}
spec: {type: ExternalName, externalName: eight.pods.default.svc.cluster.local}
---
apiVersion: v1
kind: Pod
metadata: {name: fork}
spec:
  containers:
  - name: valkey
    image: valkey/valkey:9.1.0
    args: [valkey-server, --protected-mode, "no", --lazyfree-lazy-expire, "yes", --lazyfree-lazy-eviction, "no", --hash-seed, hunter2]
    readinessProbe: {tcpSocket: {port: 6379}, periodSeconds: 1}
