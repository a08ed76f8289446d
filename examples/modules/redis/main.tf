terraform {
  required_version = ">= 1.3"

  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

resource "rediskube_node_pool" "this" {
  count = var.dedicated_nodes == null ? 0 : 1

  # Pools are named across namespaces, in 63 characters at most.
  name     = "${var.name}-${substr(sha256(var.namespace), 0, 8)}"
  selector = var.dedicated_nodes.selector
}

resource "rediskube_taint" "this" {
  count = length(rediskube_node_pool.this)

  node_pool = rediskube_node_pool.this[0].name
  key       = "dedicated"
  value     = var.dedicated_nodes.taint_value
  effect    = "NoSchedule"
}

resource "rediskube_cluster" "this" {
  name                = var.name
  namespace           = var.namespace
  mode                = var.mode
  shards              = var.shards
  replicas_per_shard  = var.replicas_per_shard
  resources           = var.resources
  storage             = var.storage
  config              = var.config
  backup              = var.backup
  restore             = var.restore
  deletion_protection = var.deletion_protection
  auto_repair         = var.auto_repair

  # The default of survive gives way to a spread.
  survive     = var.zone_spread != null && var.survive == "best_effort" ? null : var.survive
  node_pool   = var.dedicated_nodes == null ? var.node_pool : one(rediskube_node_pool.this[*].name)
  tolerations = concat(rediskube_taint.this[*].toleration, var.tolerations == null ? [] : var.tolerations)

  engine             = var.engine
  version            = var.engine_version
  image              = var.image
  image_pull_secrets = var.image_pull_secrets

  auth                 = var.auth
  acl                  = var.acl
  tls                  = var.tls
  plaintext_port       = var.plaintext_port
  external             = var.external
  network_policy       = var.network_policy
  security_context     = var.security_context
  service_account_name = var.service_account_name

  sentinel       = var.sentinel
  exporter       = var.exporter
  service_name   = var.service_name
  cluster_domain = var.cluster_domain

  zone_spread         = var.zone_spread
  node_selector       = var.node_selector
  architectures       = var.architectures
  primary             = var.primary
  replica             = var.replica
  priority_class_name = var.priority_class_name
  capacity_check      = var.capacity_check

  labels      = var.labels
  annotations = var.annotations
  env         = var.env
  volumes     = var.volumes
  sidecars    = var.sidecars

  accept_data_loss = var.accept_data_loss
  takeover         = var.takeover
  timeouts         = var.timeouts

  lifecycle {
    precondition {
      condition     = var.dedicated_nodes == null || var.node_pool == null
      error_message = "Set dedicated_nodes or node_pool, not both."
    }
  }
}
