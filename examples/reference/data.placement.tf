data "rediskube_placement" "four_shards" {
  name        = "queue"
  shards      = 4
  survive     = "zone"
  node_pool   = rediskube_node_pool.cache.name
  tolerations = [rediskube_taint.cache.toleration]
}

output "remedies" {
  value = data.rediskube_placement.four_shards.remedies
}
