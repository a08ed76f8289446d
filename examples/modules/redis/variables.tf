# Null leaves an argument to the provider's default. docs/resources/cluster.md describes the nested keys.

variable "name" {
  description = "The cluster's name."
  type        = string
}

variable "namespace" {
  description = "An existing namespace."
  type        = string
  default     = "default"
}

variable "mode" {
  description = "cluster, sentinel or standalone."
  type        = string
  default     = "cluster"
}

variable "shards" {
  description = "The number of shards. Null is 3 in cluster mode, and otherwise 1."
  type        = number
  default     = null
}

variable "replicas_per_shard" {
  description = "Replicas beside each primary. Null is 1, and 0 in standalone mode."
  type        = number
  default     = null
}

variable "survive" {
  description = "The loss to survive: zone, node or best_effort."
  type        = string
  default     = "best_effort"
}

variable "dedicated_nodes" {
  description = "Nodes to keep for Redis, which get the taint dedicated=TAINT_VALUE:NoSchedule. Null shares all nodes."
  type = object({
    selector    = map(string)
    taint_value = optional(string, "redis")
  })
  default = null

  validation {
    condition     = try(length(var.dedicated_nodes.selector) > 0, true)
    error_message = "The selector must name a label, or every node would be tainted."
  }
}

variable "resources" {
  description = "The size of each data member."
  type = object({
    cpu       = optional(string, "100m")
    cpu_limit = optional(string)
    memory    = optional(string, "256Mi")
  })
  default = {}
}

variable "storage" {
  description = "Each data member's volume, and whether it outlives a destroy."
  type = object({
    enabled = optional(bool)
    size    = optional(string, "1Gi")
    class   = optional(string)
    retain  = optional(bool, true)
  })
  default = {}
}

variable "config" {
  description = "Server settings, as in redis.conf."
  type        = map(string)
  default     = {}
}

variable "backup" {
  description = "Where the cluster is backed up, and when."
  type = object({
    url         = string
    secret_name = optional(string)
    keep        = optional(number)
    on_destroy  = optional(bool)
    schedule    = optional(string)
    image       = optional(string)
    timeout     = optional(string)
    resources = optional(object({
      cpu       = optional(string)
      cpu_limit = optional(string)
      memory    = optional(string)
    }))
    pod_annotations             = optional(map(string))
    pod_labels                  = optional(map(string))
    service_account_annotations = optional(map(string))
    service_account_name        = optional(string)
  })
  default = null
}

variable "restore" {
  description = "The backup that a new cluster starts with. It is read at create only."
  type = object({
    url         = string
    secret_name = optional(string)
  })
  default = null
}

variable "auto_repair" {
  description = "Lets the controller, where one runs, repair the cluster between applies."
  type        = bool
  default     = null
}

variable "deletion_protection" {
  description = "Refuses a destroy until an apply has set this to false."
  type        = bool
  default     = false
}

variable "engine" {
  description = "The server to run. One of redis, valkey. Default: redis."
  type        = string
  default     = null
}

variable "engine_version" {
  description = "The argument version, a name that Terraform reserves in modules. The tag of the engine's official image. Unset takes the provider's default when the cluster is created, and keeps it."
  type        = string
  default     = null
}

variable "image" {
  description = "Any image that holds the server, its CLI and a POSIX shell, in place of version."
  type        = string
  default     = null
}

variable "image_pull_secrets" {
  description = "The Secrets with which the images are pulled."
  type        = list(string)
  default     = null
}

variable "auth" {
  description = "The default user's password."
  type = object({
    enabled             = optional(bool)
    keep_previous       = optional(bool)
    password_wo         = optional(string)
    password_wo_version = optional(number)
    secret_key          = optional(string)
    secret_name         = optional(string)
  })
  default = null
}

variable "acl" {
  description = "Further users."
  type = object({
    config_map_name = optional(string)
    key             = optional(string)
    secret_name     = optional(string)
    users = optional(map(object({
      rules       = string
      secret_key  = optional(string)
      secret_name = optional(string)
    })))
  })
  default = null
}

variable "tls" {
  description = "TLS for clients, replication, the cluster bus and the sentinels. A running cluster turns it on or off in stages."
  type = object({
    secret_name = string
    client_auth = optional(bool)
    mode        = optional(string)
    port        = optional(number)
  })
  default = null
}

variable "plaintext_port" {
  description = "The port for clients without TLS. Unset is 6379."
  type        = number
  default     = null
}

variable "external" {
  description = "A way in for clients outside Kubernetes. In Sentinel mode it turns the proxies on."
  type = object({
    type   = string
    domain = optional(string)
    gateway = optional(object({
      name         = string
      namespace    = optional(string)
      section_name = optional(string)
      port         = optional(number)
    }))
    annotations       = optional(map(string))
    source_ranges     = optional(list(string))
    node_port         = optional(number)
    dns_delay_seconds = optional(number)
  })
  default = null
}

variable "network_policy" {
  description = "Who may reach the pods."
  type = object({
    enabled = optional(bool)
    from = optional(list(object({
      namespace_labels = optional(map(string))
      pod_labels       = optional(map(string))
      cidr             = optional(string)
    })))
  })
  default = null
}

variable "security_context" {
  description = "The user and groups of every pod."
  type = object({
    assigned_ids = optional(bool)
    fs_group     = optional(number)
    run_as_group = optional(number)
    run_as_user  = optional(number)
  })
  default = null
}

variable "service_account_name" {
  description = "The service account of every pod. Its token is not mounted."
  type        = string
  default     = null
}

variable "sentinel" {
  description = "The sentinels, in Sentinel mode."
  type = object({
    auth          = optional(bool)
    count         = optional(number)
    down_after_ms = optional(number)
    master_name   = optional(string)
    node_pool     = optional(string)
    node_selector = optional(map(string))
    quorum        = optional(number)
    proxy = optional(object({
      enabled = optional(bool)
      count   = optional(number)
      image   = optional(string)
      resources = optional(object({
        cpu       = optional(string)
        cpu_limit = optional(string)
        memory    = optional(string)
      }))
    }))
    resources = optional(object({
      cpu       = optional(string)
      cpu_limit = optional(string)
      memory    = optional(string)
    }))
    tolerations = optional(list(object({
      effect             = optional(string)
      key                = optional(string)
      operator           = optional(string)
      toleration_seconds = optional(number)
      value              = optional(string)
    })))
  })
  default = null
}

variable "exporter" {
  description = "A Prometheus exporter beside each data member."
  type = object({
    enabled        = optional(bool)
    image          = optional(string)
    monitor        = optional(string)
    monitor_labels = optional(map(string))
    alerts = optional(object({
      enabled        = optional(bool)
      exclude        = optional(list(string))
      labels         = optional(map(string))
      memory_percent = optional(number)
    }))
    resources = optional(object({
      cpu       = optional(string)
      cpu_limit = optional(string)
      memory    = optional(string)
    }))
  })
  default = null
}

variable "service_name" {
  description = "The name of the Service that host names. Unset is the cluster's name."
  type        = string
  default     = null
}

variable "cluster_domain" {
  description = "The Kubernetes cluster's DNS domain. Default: cluster.local."
  type        = string
  default     = null
}

variable "node_pool" {
  description = "The name of an existing rediskube_node_pool to run on, in place of dedicated_nodes."
  type        = string
  default     = null
}

variable "zone_spread" {
  description = "The name of a rediskube_zone_spread to follow, in place of survive."
  type        = string
  default     = null
}

variable "node_selector" {
  description = "Labels that a node must have, beyond those of the pool."
  type        = map(string)
  default     = null
}

variable "tolerations" {
  description = "Tolerations, beyond those of the pool and of dedicated_nodes."
  type = list(object({
    effect             = optional(string)
    key                = optional(string)
    operator           = optional(string)
    toleration_seconds = optional(number)
    value              = optional(string)
  }))
  default = null
}

variable "architectures" {
  description = "The architectures that the image runs on, such as amd64 and arm64. Unset allows all."
  type        = list(string)
  default     = null
}

variable "primary" {
  description = "Where home primaries run, when that differs from the rest."
  type = object({
    node_pool     = optional(string)
    node_selector = optional(map(string))
    tolerations = optional(list(object({
      effect             = optional(string)
      key                = optional(string)
      operator           = optional(string)
      toleration_seconds = optional(number)
      value              = optional(string)
    })))
  })
  default = null
}

variable "replica" {
  description = "Where the other data members run, when that differs from the rest."
  type = object({
    node_pool     = optional(string)
    node_selector = optional(map(string))
    tolerations = optional(list(object({
      effect             = optional(string)
      key                = optional(string)
      operator           = optional(string)
      toleration_seconds = optional(number)
      value              = optional(string)
    })))
  })
  default = null
}

variable "priority_class_name" {
  description = "The priority class of every pod."
  type        = string
  default     = null
}

variable "capacity_check" {
  description = "warn turns a lack of room into a warning and leaves the choice of nodes to the scheduler. One of enforce, warn. Default: enforce."
  type        = string
  default     = null
}

variable "labels" {
  description = "Labels for every object and pod of the cluster."
  type        = map(string)
  default     = null
}

variable "annotations" {
  description = "Annotations for every pod."
  type        = map(string)
  default     = null
}

variable "env" {
  description = "Environment variables for each data member's server."
  type        = map(string)
  default     = null
}

variable "volumes" {
  description = "Further volumes for each data member, by name."
  type = map(object({
    mount_path      = string
    config_map_name = optional(string)
    secret_name     = optional(string)
  }))
  default = null
}

variable "sidecars" {
  description = "Further containers for each data member, by name."
  type = map(object({
    image   = string
    args    = optional(list(string))
    command = optional(list(string))
    env     = optional(map(string))
    resources = optional(object({
      cpu       = optional(string)
      cpu_limit = optional(string)
      memory    = optional(string)
    }))
  }))
  default = null
}

variable "accept_data_loss" {
  description = "Lets an apply repair the cluster even where that discards data. Set it for one apply, when an error asks for it. Default: false."
  type        = bool
  default     = null
}

variable "takeover" {
  description = "For an imported Redis that something else made: observe changes nothing, replicate adds new members as replicas and can be turned back, and complete fails over to them and retires the original servers. One of observe, replicate, complete. Default: observe."
  type        = string
  default     = null
}

variable "timeouts" {
  description = "How long each operation may take."
  type = object({
    create = optional(string)
    delete = optional(string)
    update = optional(string)
  })
  default = null
}
