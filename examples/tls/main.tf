# TLS with client certificates. The Secret tokens-tls must hold tls.crt, tls.key and ca.crt, for
#   tokens.default.svc.cluster.local and *.tokens-members.default.svc.cluster.local

terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

provider "rediskube" {} # reads KUBECONFIG

resource "rediskube_cluster" "tokens" {
  name = "tokens"
  mode = "standalone"
  tls  = { secret_name = "tokens-tls", client_auth = true }
}

output "host" {
  value = rediskube_cluster.tokens.host
}

output "secret_name" {
  value = rediskube_cluster.tokens.secret_name
}
