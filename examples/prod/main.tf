# Nodes labelled role=cache in three zones, kept for Redis. It survives the loss of any one zone.

terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

provider "rediskube" {} # reads KUBECONFIG

module "redis" {
  source = "../modules/redis"

  name                = "sessions"
  survive             = "zone"
  dedicated_nodes     = { selector = { role = "cache" } }
  resources           = { cpu = "500m", memory = "1Gi" }
  storage             = { size = "5Gi" }
  deletion_protection = true
}

output "host" {
  value = module.redis.host
}

output "port" {
  value = module.redis.port
}

output "secret_name" {
  value = module.redis.secret_name
}
