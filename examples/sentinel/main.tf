# One primary, two replicas and three sentinels, in three zones.

terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

provider "rediskube" {} # reads KUBECONFIG

resource "rediskube_cluster" "queue" {
  name               = "queue"
  mode               = "sentinel"
  replicas_per_shard = 2
  survive            = "zone"
}

output "sentinels" {
  value = "${rediskube_cluster.queue.host}:${rediskube_cluster.queue.port}"
}

output "master_name" {
  value = rediskube_cluster.queue.master_name
}

output "secret_name" {
  description = "The login of both the sentinels and the servers."
  value       = rediskube_cluster.queue.secret_name
}
