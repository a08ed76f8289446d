# These ask the cluster that KUBECONFIG names, and create nothing.

variables {
  name = "module-test"
}

run "the_address_is_known_at_plan" {
  command = plan

  assert {
    condition     = "${output.host}:${output.port}" == "module-test.default.svc.cluster.local:6379"
    error_message = "The address is not the cluster's Service."
  }

  assert {
    condition     = output.secret_name == "module-test-auth"
    error_message = "The Secret is not the provider's own."
  }

  assert {
    condition     = length(rediskube_taint.this) == 0
    error_message = "Nodes are tainted unasked."
  }
}

run "sentinel_mode_names_the_sentinels" {
  command = plan

  variables {
    mode = "sentinel"
  }

  assert {
    condition     = output.port == 26379 && output.master_name == "module-test.default"
    error_message = "The outputs do not lead to the sentinels."
  }
}

run "the_cluster_tolerates_its_dedicated_nodes" {
  command = plan

  variables {
    dedicated_nodes = { selector = { "kubernetes.io/os" = "linux" } }
  }

  assert {
    condition     = rediskube_cluster.this.node_pool == "module-test-37a8eec1"
    error_message = "The cluster is not in its pool."
  }

  assert {
    condition     = one(rediskube_cluster.this.tolerations).value == "redis"
    error_message = "The cluster does not tolerate the pool's taint."
  }
}

run "an_empty_selector_is_refused" {
  command = plan

  variables {
    dedicated_nodes = { selector = {} }
  }

  expect_failures = [var.dedicated_nodes]
}

run "nested_keys_reach_the_cluster" {
  command = plan

  variables {
    engine_version = "7.2.11"
    storage        = { enabled = false }
    resources      = { cpu_limit = "1" }
  }

  assert {
    condition     = !rediskube_cluster.this.storage.enabled && rediskube_cluster.this.resources.cpu_limit == "1"
    error_message = "A nested key was dropped."
  }

  assert {
    condition     = rediskube_cluster.this.version == "7.2.11"
    error_message = "The version was dropped."
  }
}

run "tolerations_join_that_of_the_dedicated_nodes" {
  command = plan

  variables {
    dedicated_nodes = { selector = { "kubernetes.io/os" = "linux" } }
    tolerations     = [{ key = "spot", operator = "Exists" }]
  }

  assert {
    condition     = join(" ", rediskube_cluster.this.tolerations[*].key) == "dedicated spot"
    error_message = "A toleration was dropped."
  }
}

run "two_pools_are_refused" {
  command = plan

  variables {
    dedicated_nodes = { selector = { "kubernetes.io/os" = "linux" } }
    node_pool       = "other"
  }

  expect_failures = [rediskube_cluster.this]
}
