# What a team writes. Its clients find the address and the password in the Secret sessions-connection.
apiVersion: platform.example.com/v1alpha1
kind: Cache
metadata:
  name: sessions
  namespace: default
spec:
  shards: 4
  memory: 1Gi
  survive: zone
