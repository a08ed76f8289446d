# One node, such as a laptop. It has three shards, so that clients meet what they will in prod.

terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

provider "rediskube" {} # reads KUBECONFIG

module "redis" {
  source = "../modules/redis"

  name               = "sessions"
  replicas_per_shard = 0
  storage            = { retain = false }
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
