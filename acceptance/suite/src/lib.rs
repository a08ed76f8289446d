//! End-to-end tests with real terraform, tofu, Kubernetes and Redis.
