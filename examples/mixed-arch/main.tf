# amd64 and arm64 nodes, each with a taint whose key is arch. The official images run on both.

terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

provider "rediskube" {} # reads KUBECONFIG

resource "rediskube_cluster" "sessions" {
  name          = "sessions"
  survive       = "zone"
  architectures = ["amd64", "arm64"]
  tolerations   = [{ key = "arch", operator = "Exists" }]
}
