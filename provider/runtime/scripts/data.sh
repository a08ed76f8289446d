# shellcheck shell=sh
# What the members that hold data share, in every mode.

# The version of what we keep on a volume beside the server's own files.
VOLUME_FORMAT=1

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
  echo "user rediskube-replication-$REDISKUBE_SHARD reset resetchannels $1 $(cat "$SECRETS/replication-rules")"
}

prepare_data() {
  [ -s /data/.format ] || echo "$VOLUME_FORMAT" >/data/.format || return
  if [ "$(cat /data/.format)" != "$VOLUME_FORMAT" ]; then
    log "this volume has format $(cat /data/.format): upgrade the provider"
    return 1
  fi
  if ! keeps_data; then
    # A full sync leaves a snapshot even so, and loading it would roll the shard back.
    rm -rf /data/dump.rdb /data/appendonlydir /data/appendonly.aof
  elif appends && [ -s /data/dump.rdb ] && ! has_append_only_file; then
    # The server would ignore the snapshot and start empty.
    cp /data/dump.rdb /data/appendonly.tmp && mv /data/appendonly.tmp /data/appendonly.aof
  elif ! appends && has_append_only_file; then
    if [ ! -s /data/dump.rdb ] || [ -n "$(find /data/appendonly* -type f -newer /data/dump.rdb)" ]; then
      log 'the newest data is in an append-only file: start with appendonly = "yes", and change that afterwards'
      return 1
    fi
    rm -rf /data/appendonlydir /data/appendonly.aof
  fi
}

appends() {
  grep -q '^appendonly "yes"' /rediskube/config/redis.conf
}

keeps_data() {
  appends || grep -q '^save "[0-9]' /rediskube/config/redis.conf
}

has_append_only_file() {
  [ -e /data/appendonly.aof ] || [ -e /data/appendonlydir/appendonly.aof.manifest ]
}

has_data() {
  has_append_only_file || [ -s /data/dump.rdb ]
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
  is_ok CONFIG SET tls-cert-file "$TLS/tls.crt"
}
