terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

# Reads KUBECONFIG. To name a file instead: config_path = "~/.kube/config"
provider "rediskube" {}
