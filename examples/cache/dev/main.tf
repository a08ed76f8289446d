# A cache on one node. It has no volumes, and evicts the least used keys when it is full.

terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

provider "rediskube" {} # reads KUBECONFIG

module "redis" {
  source = "../../modules/redis"

  name               = "pages"
  replicas_per_shard = 0
  resources          = { memory = "128Mi" }
  storage            = { enabled = false }
  config             = { maxmemory-policy = "allkeys-lfu" }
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
