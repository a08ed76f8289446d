# These follow from the variables alone, and are known at plan.

output "host" {
  description = "The Service to connect to; in Sentinel mode, that of the sentinels."
  value       = rediskube_cluster.this.host
}

output "port" {
  description = "The port of host."
  value       = rediskube_cluster.this.port
}

output "secret_name" {
  description = "The Secret with the keys username and password."
  value       = rediskube_cluster.this.secret_name
}

output "master_name" {
  description = "The name to ask the sentinels for. Null outside Sentinel mode."
  value       = rediskube_cluster.this.master_name
}

output "primary_host" {
  description = "A DNS name that always leads to the primary. Null in cluster mode, and in Sentinel mode with no sentinel.proxy."
  value       = rediskube_cluster.this.primary_host
}

output "replica_host" {
  description = "A DNS name that leads to the replicas that are in sync, or else to the primary. Null where primary_host is."
  value       = rediskube_cluster.this.replica_host
}

output "external_host" {
  description = "Where outside clients connect. Null with no external, and for a node port with no domain."
  value       = rediskube_cluster.this.external_host
}

output "external_port" {
  description = "The port for outside clients. Null with no external."
  value       = rediskube_cluster.this.external_port
}

output "seed_addresses" {
  description = "HOST:PORT addresses from which a client can discover the members. They outlast any change."
  value       = rediskube_cluster.this.seed_addresses
}

# These change with the running cluster, as at a failover. Do not make them outputs of a root module
# that a drift check plans: a changed output makes `plan -detailed-exitcode` exit with 2.

output "members" {
  description = "Every member, with its present role, node and zone."
  value       = rediskube_cluster.this.members
}

output "survives" {
  description = "The loss that the healthy members survive in their present roles. One of nothing, node, zone."
  value       = rediskube_cluster.this.survives
}

output "findings" {
  description = "The ways in which the cluster differs from its spec. Any finding plans an update."
  value       = rediskube_cluster.this.findings
}

output "disruption" {
  description = "The most that this apply may disturb. Apply stops rather than go beyond it. One of none, failover, restart, move."
  value       = rediskube_cluster.this.disruption
}

output "maker" {
  description = "What made the imported workload, for as long as any of its members is left. Otherwise null."
  value       = rediskube_cluster.this.maker
}

output "changes" {
  description = "A line for each thing that this apply will do, and for each risk. The next refresh empties it."
  value       = rediskube_cluster.this.changes
}
