terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

resource "rediskube_node_pool" "all" {
  name     = "all"
  selector = { "kubernetes.io/os" = "linux" }
  labels   = { team = "shop" }
}

resource "rediskube_taint" "all" {
  node_pool = rediskube_node_pool.all.name
  key       = "dedicated"
  value     = "cache"
  effect    = "PreferNoSchedule"
}

resource "rediskube_zone_spread" "any" {
  name = "any"
}

resource "rediskube_cluster" "this" {
  for_each = toset(["cluster", "standalone"])

  name               = each.key
  mode               = each.key
  shards             = 1
  replicas_per_shard = 0
  node_pool          = rediskube_node_pool.all.name
  zone_spread        = rediskube_zone_spread.any.name
  tolerations        = [rediskube_taint.all.toleration]
  config             = { aof-use-rdb-preamble = "no" }
  auto_repair        = true
  backup             = { url = "file:///backups", keep = 3 }
}
