# Each follows from the variables alone. An output of `members` would change at every failover, and
# a changed output makes `plan -detailed-exitcode` exit with 2.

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
