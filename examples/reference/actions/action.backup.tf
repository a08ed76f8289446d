# terraform apply -invoke=action.rediskube_backup.sessions
action "rediskube_backup" "sessions" {
  config {
    name = "sessions"
    url  = "file:///var/backups/redis"
  }
}
