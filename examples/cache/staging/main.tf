# A cache that survives the loss of a node. It has no volumes, so the replicas keep it warm.

terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

provider "rediskube" {} # reads KUBECONFIG

module "redis" {
  source = "../../modules/redis"

  name      = "pages"
  survive   = "node"
  resources = { cpu = "250m", memory = "512Mi" }
  storage   = { enabled = false }
  config    = { maxmemory-policy = "allkeys-lfu" }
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
