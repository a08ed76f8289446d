# A Redis Cluster on dedicated nodes that survives the loss of any one zone.
# It needs six nodes labelled role=cache, two in each of three zones.

terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

provider "rediskube" {} # reads KUBECONFIG

resource "rediskube_node_pool" "cache" {
  name     = "cache"
  selector = { role = "cache" }
}

resource "rediskube_taint" "cache" {
  node_pool = rediskube_node_pool.cache.name
  key       = "dedicated"
  value     = "cache"
  effect    = "NoSchedule"
}

resource "rediskube_zone_spread" "ha" {
  name                 = "ha"
  survive              = "zone"
  max_members_per_node = 1
}

resource "rediskube_cluster" "sessions" {
  name               = "sessions"
  namespace          = "default"
  mode               = "cluster"
  shards             = 3
  replicas_per_shard = 1
  node_pool          = rediskube_node_pool.cache.name
  zone_spread        = rediskube_zone_spread.ha.name
  tolerations        = [rediskube_taint.cache.toleration]
  resources          = { cpu = "500m", memory = "1Gi" }
  storage            = { size = "5Gi" }
}

output "host" {
  value = rediskube_cluster.sessions.host
}

output "port" {
  value = rediskube_cluster.sessions.port
}

output "secret_name" {
  description = "The Secret with the keys username and password."
  value       = rediskube_cluster.sessions.secret_name
}
