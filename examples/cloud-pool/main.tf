# A node group that the cloud labels role=cache and taints dedicated=cache:NoSchedule.
# The pool only tolerates that taint, so it changes no node, and a new node is never untainted.

terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

provider "rediskube" {} # reads KUBECONFIG

resource "rediskube_node_pool" "cache" {
  name        = "cloud-cache"
  selector    = { role = "cache" }
  tolerations = [{ key = "dedicated", value = "cache" }]
}

resource "rediskube_cluster" "pages" {
  name      = "pages"
  node_pool = rediskube_node_pool.cache.name
  survive   = "zone"
}
