//! Compares a cluster with its spec: findings and the next safe steps.
