data "rediskube_backups" "sessions" {
  url = "file:///var/backups/redis/default/sessions"
}

output "newest_backup" {
  value = try(data.rediskube_backups.sessions.backups[0].url, null)
}
