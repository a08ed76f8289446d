# A job queue that survives the loss of a node. Proxies lead primary_host to the primary.

terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

provider "rediskube" {} # reads KUBECONFIG

module "redis" {
  source = "../../modules/redis"

  name      = "jobs"
  mode      = "sentinel"
  survive   = "node"
  sentinel  = { proxy = {} }
  resources = { cpu = "250m", memory = "512Mi" }
  storage   = { size = "2Gi" }
  config    = { maxmemory-policy = "noeviction" }
}

output "primary_host" {
  value = module.redis.primary_host
}

output "secret_name" {
  value = module.redis.secret_name
}
