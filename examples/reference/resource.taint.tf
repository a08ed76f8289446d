resource "rediskube_taint" "cache" {
  node_pool = rediskube_node_pool.cache.name
  key       = "dedicated"
  value     = "cache"
  effect    = "NoSchedule"
}
