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
    cpu    = optional(string, "100m")
    memory = optional(string, "256Mi")
  })
  default = {}
}

variable "storage" {
  description = "Each data member's volume, and whether it outlives a destroy."
  type = object({
    size   = optional(string, "1Gi")
    class  = optional(string)
    retain = optional(bool, true)
  })
  default = {}
}

variable "config" {
  description = "Server settings, as in redis.conf."
  type        = map(string)
  default     = {}
}

variable "deletion_protection" {
  description = "Refuses a destroy until an apply has set this to false."
  type        = bool
  default     = false
}
