# A sharded store with TLS and two users, which survives the loss of a zone. It needs the Prometheus
# Operator, and takes the nodes labelled role=cache in three zones for itself.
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

  name                = "orders"
  shards              = 6
  survive             = "zone"
  dedicated_nodes     = { selector = { role = "cache" } }
  resources           = { cpu = "500m", memory = "2Gi" }
  storage             = { size = "10Gi" }
  tls                 = { secret_name = "orders-tls" }
  timeouts            = { update = "4h" }
  deletion_protection = true

  exporter = {
    enabled        = true
    monitor        = "PodMonitor"
    monitor_labels = { release = "prometheus" }
    alerts         = { labels = { team = "orders" } }
  }

  network_policy = {
    enabled = true
    from = [
      { pod_labels = { app = "orders" } },
      { namespace_labels = { "kubernetes.io/metadata.name" = "monitoring" } },
    ]
  }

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
