//! A Terraform and OpenTofu provider that runs Redis and Valkey on Kubernetes.

fn main() {}
