# shellcheck shell=sh disable=SC2034
# What the members that hold data share, in every mode.

# shellcheck source=provider/kubernetes/scripts/files.sh
. /rediskube/scripts/files.sh

# How long a primary that has restarted holds back, so that a silent replica can be elected.
ELECTION_SECONDS=20

# Whether the shard is still led by a member of the workload that we are taking over. Until then
# only an apply may promote one of ours.
awaits_handover() {
  [ -e "/rediskube/scripts/awaiting-$REDISKUBE_SHARD" ]
}

# Settings that come later in the file win, so ours go last.
write_config() {
  cat /rediskube/config/redis.conf
  # The official image loads its modules from an entrypoint that this script replaces.
  for module in /usr/local/lib/redis/modules/*.so; do
    if [ -r "$module" ] && ! grep -qF "$module" /rediskube/config/redis.conf; then
      echo "loadmodule $module"
    fi
  done
  cat <<EOF
dir /data
protected-mode no
aclfile $RUN/users.acl
masteruser rediskube-replication-$REDISKUBE_SHARD
masterauth $(cat "$SECRETS/replication-password")
EOF
  write_listener
}

# write_users on|off: whether the shard's replication user may log in.
write_users() {
  cat "$USERS"
  echo "user $(peer_user)"
  echo "user rediskube-replication-$REDISKUBE_SHARD reset resetchannels $1 $(cat "$SECRETS/replication-rules")"
}

# seconds_out_of_sync INFO: nothing for a replica that has not been in sync since it started.
seconds_out_of_sync() {
  down_for=$(field master_link_down_since_seconds "$1")
  if [ "$(field master_link_status "$1")" = up ]; then
    echo 0
  # For "never", some versions give -1 and some the time since 1970.
  elif [ "${down_for:--1}" -ge 0 ] && [ "$down_for" -lt 1000000000 ]; then
    echo "$down_for"
  fi
}

read_heartbeat() {
  date -r "$HEARTBEAT" +%s 2>/dev/null
}

# was_in_sync_until_we_stopped INFO HEARTBEAT: if so, that replica may have writes that our files lack.
was_in_sync_until_we_stopped() {
  behind=$(seconds_out_of_sync "$1")
  [ -n "$behind" ] && [ "$behind" -le $(($(date +%s) - ${2:-0} + 15)) ]
}

files_are_whole() {
  ! at "$1" INFO persistence | grep -qE '^aof_rewrite_(in_progress|scheduled):1'
}

reload_certificate() {
  is_ok CONFIG SET tls-cert-file "$IDENTITY"
}
