# A job queue that survives the loss of a zone. It needs three zones and the Prometheus Operator.

terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

provider "rediskube" {} # reads KUBECONFIG

module "redis" {
  source = "../../modules/redis"

  name                = "jobs"
  mode                = "sentinel"
  replicas_per_shard  = 2
  survive             = "zone"
  sentinel            = { proxy = { count = 3 } }
  resources           = { cpu = "500m", memory = "2Gi" }
  storage             = { size = "10Gi" }
  deletion_protection = true

  config = {
    # A full queue refuses new jobs, and drops none.
    maxmemory-policy = "noeviction"
    appendfsync      = "always"
    # A primary that is cut off from its replicas stops taking jobs.
    min-replicas-to-write = "1"
  }

  exporter = {
    enabled        = true
    monitor        = "PodMonitor"
    monitor_labels = { release = "prometheus" }
    alerts         = { labels = { team = "jobs" }, memory_percent = 70 }
  }

  network_policy = {
    enabled = true
    from = [
      { pod_labels = { app = "worker" } },
      { namespace_labels = { "kubernetes.io/metadata.name" = "monitoring" } },
    ]
  }
}

output "primary_host" {
  value = module.redis.primary_host
}

output "secret_name" {
  value = module.redis.secret_name
}
