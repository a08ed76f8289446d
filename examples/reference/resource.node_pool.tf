resource "rediskube_node_pool" "cache" {
  name     = "cache"
  selector = { role = "cache" }
  reserve  = { cpu = "200m", memory = "1Gi" }
}
