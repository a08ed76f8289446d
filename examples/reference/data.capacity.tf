data "rediskube_capacity" "cache" {
  node_pool   = rediskube_node_pool.cache.name
  tolerations = [rediskube_taint.cache.toleration]
  resources   = { cpu = "500m", memory = "4Gi" }
}

output "seats_by_zone" {
  value = { for each in data.rediskube_capacity.cache.zones : coalesce(each.zone, "none") => each.seats }
}
