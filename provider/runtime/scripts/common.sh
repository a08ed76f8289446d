# shellcheck shell=sh
# What the scripts of every mode share. They may use only what both the Debian and the Alpine
# images of Redis and Valkey contain.

RUN=/rediskube/run
SECRETS=/rediskube/secrets
# One line for each member: its name, its shard, its home role and its DNS name.
MEMBERS=/rediskube/scripts/members
# When this member was last known to be running.
HEARTBEAT=/data/.heartbeat
PORT=6379
ADMIN=rediskube-admin
REPLICATION_USER=rediskube-replication-${REDISKUBE_SHARD-}
SERVER=$(command -v valkey-server || command -v redis-server || echo redis-server)
CLI=$(command -v valkey-cli || command -v redis-cli || echo redis-cli)
export HEARTBEAT REPLICATION_USER SERVER

log() {
  echo "rediskube: $*"
}

# at HOST COMMAND...: the reply, or nothing. The password goes by the environment, not as an argument.
at() {
  at_host=$1
  shift
  read -r at_password <"$SECRETS/admin-password"
  REDISCLI_AUTH=$at_password timeout 3 "$CLI" -h "$at_host" -p "$PORT" --user "$ADMIN" "$@" 2>/dev/null |
    tr -d '\r'
}

cli() {
  at localhost "$@"
}

# Addresses are reused, so a name may lead to a server of another cluster.
is_ours() {
  [ "$(at "$1" ACL WHOAMI)" = "$ADMIN" ]
}

# field NAME TEXT: one value from the text of INFO.
field() {
  printf '%s\n' "$2" | sed -n "s/^$1://p"
}

# has TEXT PART
has() {
  case $1 in *"$2"*) return 0 ;; esac
  return 1
}

addresses_of() {
  getent ahosts "$1" | cut -d ' ' -f 1 | sort -u
}

# The DNS names of the shard's other members.
siblings() {
  while read -r name shard _ host; do
    if [ "$shard" = "$REDISKUBE_SHARD" ] && [ "$name" != "$REDISKUBE_MEMBER" ]; then echo "$host"; fi
  done <"$MEMBERS"
}

is_home_primary() {
  grep -q "^$REDISKUBE_MEMBER [^ ]* primary " "$MEMBERS"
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

# was_in_sync_until_we_stopped INFO: if so, that replica may have writes that our files lack.
was_in_sync_until_we_stopped() {
  behind=$(seconds_out_of_sync "$1")
  last_beat=$(tr -cd 0-9 2>/dev/null <"$HEARTBEAT")
  [ -n "$behind" ] && [ "$behind" -le $(($(date +%s) - ${last_beat:-0} + 15)) ]
}

# within SECONDS COMMAND...: repeats the command until it succeeds.
within() {
  within_deadline=$(($(date +%s) + $1))
  shift
  until "$@"; do
    [ "$(date +%s)" -lt "$within_deadline" ] || return 1
    sleep 0.1
  done
}

leads() {
  [ "$(field role "$(at "$1" INFO replication)")" = master ]
}

# An apply holds a connection of this name, so the hold ends with it however it ends.
is_held_by_an_apply() {
  cli CLIENT LIST TYPE normal | grep -q ' name=rediskube-apply '
}
