{{- $name := printf "%s-redis-cluster" .Release.Name }}
{{- $selector := dict "app.kubernetes.io/name" "redis-cluster" "app.kubernetes.io/instance" .Release.Name }}
{{- $labels := merge (dict "app.kubernetes.io/managed-by" "Helm" "helm.sh/chart" "redis-cluster-1.0.0") $selector }}
apiVersion: v1
kind: Secret
metadata: { name: {{ $name }}, labels: {{ toJson $labels }} }
stringData: { redis-password: {{ required "a password" .Values.password | quote }} }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: {{ $name }}-scripts, labels: {{ toJson $labels }} }
data:
  start.sh: |
    password=$(cat "$REDIS_PASSWORD_FILE")
    exec redis-server - <<EOF
    dir /bitnami/redis/data
    cluster-enabled yes
    appendonly yes
    repl-diskless-sync-delay 0
    maxmemory-policy allkeys-lru
    requirepass "$password"
    masterauth "$password"
    EOF
---
apiVersion: v1
kind: Service
metadata: { name: {{ $name }}, labels: {{ toJson $labels }} }
spec:
  selector: {{ toJson $selector }}
  ports: [{ name: tcp-redis, port: 6379, targetPort: tcp-redis }]
---
apiVersion: v1
kind: Service
metadata: { name: {{ $name }}-headless, labels: {{ toJson $labels }} }
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ toJson $selector }}
  ports:
    - { name: tcp-redis, port: 6379, targetPort: tcp-redis }
    - { name: tcp-redis-bus, port: 16379, targetPort: tcp-redis-bus }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: {{ $name }}, labels: {{ toJson $labels }} }
spec:
  podSelector: { matchLabels: {{ toJson $selector }} }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 6379 }, { port: 16379 }]
      from:
        - podSelector: { matchLabels: {{ toJson $selector }} }
        - podSelector: { matchLabels: { {{ $name }}-client: "true" } }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: {{ $name }}, labels: {{ toJson $labels }} }
spec:
  replicas: 6
  serviceName: {{ $name }}-headless
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: { whenDeleted: Delete, whenScaled: Delete }
  selector: { matchLabels: {{ toJson $selector }} }
  template:
    metadata: { labels: {{ toJson $labels }} }
    spec:
      nodeSelector: { role: cache }
      containers:
        - name: {{ $name }}
          image: redis:7.2.11
          command: [sh, /scripts/start.sh]
          env: [{ name: REDIS_PASSWORD_FILE, value: /opt/bitnami/redis/secrets/redis-password }]
          ports:
            - { name: tcp-redis, containerPort: 6379 }
            - { name: tcp-redis-bus, containerPort: 16379 }
          resources: { requests: { cpu: 200m }, limits: { memory: 192Mi } }
          volumeMounts:
            - { name: scripts, mountPath: /scripts }
            - { name: redis-password, mountPath: /opt/bitnami/redis/secrets/ }
            - { name: redis-data, mountPath: /bitnami/redis/data }
      volumes:
        - { name: scripts, configMap: { name: {{ $name }}-scripts } }
        - name: redis-password
          secret:
            secretName: {{ $name }}
            items: [{ key: redis-password, path: redis-password }]
  volumeClaimTemplates:
    - metadata: { name: redis-data }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 2Gi } } }
