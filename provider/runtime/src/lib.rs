//! Reads and changes Kubernetes and Redis.
