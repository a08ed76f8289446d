resource "rediskube_cluster" "sessions" {
  name        = "sessions"
  node_pool   = rediskube_node_pool.cache.name
  zone_spread = rediskube_zone_spread.ha.name
  tolerations = [rediskube_taint.cache.toleration]
  resources   = { cpu = "500m", memory = "1Gi" }
  storage     = { size = "5Gi" }
  config      = { maxmemory-policy = "allkeys-lru" }
}
