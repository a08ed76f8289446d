# A sharded store with TLS and two users, on one node.
#
# The Secrets orders-writer and orders-reader must each hold a password. The Secret orders-tls must
# hold tls.crt, tls.key and ca.crt, for
#   orders.default.svc.cluster.local and *.orders-members.default.svc.cluster.local

terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

provider "rediskube" {} # reads KUBECONFIG

module "redis" {
  source = "../../modules/redis"

  name               = "orders"
  replicas_per_shard = 0
  storage            = { retain = false }
  tls                = { secret_name = "orders-tls" }

  acl = {
    users = {
      orders  = { secret_name = "orders-writer", rules = "~order:* +@read +@write +@transaction ${local.client}" }
      reports = { secret_name = "orders-reader", rules = "~order:* +@read ${local.client}" }
    }
  }
}

locals {
  # The order matters: this takes back the dangerous commands, and then allows what cluster clients need.
  client = "+@connection -@dangerous -@scripting +info +cluster|info +cluster|nodes +cluster|shards +cluster|slots"
}

output "host" {
  value = module.redis.host
}

output "port" {
  value = module.redis.port
}
