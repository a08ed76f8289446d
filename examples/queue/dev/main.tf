# A job queue in one pod. Clients use primary_host and port 6379, as they do in staging and prod.

terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

provider "rediskube" {} # reads KUBECONFIG

module "redis" {
  source = "../../modules/redis"

  name    = "jobs"
  mode    = "standalone"
  storage = { retain = false }
  config  = { maxmemory-policy = "noeviction" }
}

output "primary_host" {
  value = module.redis.primary_host
}

output "secret_name" {
  value = module.redis.secret_name
}
