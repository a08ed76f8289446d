# Warns at every plan while the cluster of ../prod is less safe than it should be.
# It needs none of that state. Needs Terraform 1.5.

terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

provider "rediskube" {} # reads KUBECONFIG

check "sessions" {
  data "rediskube_cluster" "sessions" {
    name = "sessions"
  }

  assert {
    condition     = data.rediskube_cluster.sessions.survives == "zone"
    error_message = "sessions would not survive the loss of a zone."
  }

  assert {
    condition     = length(data.rediskube_cluster.sessions.findings) == 0
    error_message = join("\n", data.rediskube_cluster.sessions.findings)
  }
}
