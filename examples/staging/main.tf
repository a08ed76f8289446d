# Three nodes or more in one zone. It survives the loss of any one node.

terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

provider "rediskube" {} # reads KUBECONFIG

module "redis" {
  source = "../modules/redis"

  name      = "sessions"
  survive   = "node"
  resources = { cpu = "250m", memory = "512Mi" }
  storage   = { size = "2Gi" }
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
