# Takes the cluster of ../application into a new state, with no restart. Needs Terraform 1.5.

terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

provider "rediskube" {} # reads KUBECONFIG

import {
  to = rediskube_cluster.visits
  id = "default/visits"
}

resource "rediskube_cluster" "visits" {
  name               = "visits"
  namespace          = "default"
  replicas_per_shard = 0
}
