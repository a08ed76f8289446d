# terraform apply -invoke=action.rediskube_failover.sessions
action "rediskube_failover" "sessions" {
  config {
    name  = "sessions"
    shard = 0
  }
}
