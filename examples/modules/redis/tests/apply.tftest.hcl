# This runs one member on the cluster that KUBECONFIG names, and leaves nothing behind.

variables {
  name    = "module-test"
  mode    = "standalone"
  storage = { retain = false }
}

run "a_member_comes_up" {
  assert {
    condition     = one(rediskube_cluster.this.members).role == "primary"
    error_message = "There is not exactly one primary."
  }
}

run "a_setting_changes_with_no_restart" {
  variables {
    config = { maxmemory-policy = "allkeys-lru" }
  }

  assert {
    condition     = rediskube_cluster.this.disruption == "none" && length(rediskube_cluster.this.findings) == 0
    error_message = "The change disturbed the member, or left a finding."
  }
}
