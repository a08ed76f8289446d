# A cache that survives the loss of a zone. It needs three zones and the Prometheus Operator.

terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

provider "rediskube" {} # reads KUBECONFIG

module "redis" {
  source = "../../modules/redis"

  name      = "pages"
  survive   = "zone"
  resources = { cpu = "500m", memory = "4Gi" }
  storage   = { enabled = false }

  config = {
    maxmemory-policy = "allkeys-lfu"
    # The other shards go on serving while one is down.
    cluster-require-full-coverage = "no"
  }

  exporter = {
    enabled        = true
    monitor        = "PodMonitor"
    monitor_labels = { release = "prometheus" }
    alerts         = { labels = { team = "web" } }
  }

  network_policy = {
    enabled = true
    from = [
      { pod_labels = { app = "web" } },
      { namespace_labels = { "kubernetes.io/metadata.name" = "monitoring" } },
    ]
  }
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
