//! A real Kubernetes control plane with pods as local processes.
