check "sessions_is_safe" {
  data "rediskube_cluster" "sessions" {
    name       = "sessions"
    depends_on = [rediskube_cluster.sessions]
  }

  assert {
    condition     = data.rediskube_cluster.sessions.survives == "zone"
    error_message = join("\n", data.rediskube_cluster.sessions.findings)
  }
}
