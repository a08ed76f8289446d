terraform {
  required_version = ">= 1.3"

  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

resource "rediskube_node_pool" "this" {
  count = var.dedicated_nodes == null ? 0 : 1

  # Pools are named across namespaces, in 63 characters at most.
  name     = "${var.name}-${substr(sha256(var.namespace), 0, 8)}"
  selector = var.dedicated_nodes.selector
}

resource "rediskube_taint" "this" {
  count = length(rediskube_node_pool.this)

  node_pool = rediskube_node_pool.this[0].name
  key       = "dedicated"
  value     = var.dedicated_nodes.taint_value
  effect    = "NoSchedule"
}

resource "rediskube_cluster" "this" {
  name                = var.name
  namespace           = var.namespace
  mode                = var.mode
  shards              = var.shards
  replicas_per_shard  = var.replicas_per_shard
  survive             = var.survive
  node_pool           = one(rediskube_node_pool.this[*].name)
  tolerations         = rediskube_taint.this[*].toleration
  resources           = var.resources
  storage             = var.storage
  config              = var.config
  deletion_protection = var.deletion_protection
}
