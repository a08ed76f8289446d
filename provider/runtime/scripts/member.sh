#!/bin/sh
# What Kubernetes runs in a member's pod: start, ready, alive or stop.
#
# The file of the pod's mode adds before_start, tick, is_ready and hand_over.
set -u

# shellcheck source=provider/runtime/scripts/common.sh
. /rediskube/scripts/common.sh
# shellcheck source=provider/runtime/scripts/cluster.sh
. "/rediskube/scripts/$REDISKUBE_MODE.sh"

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
port $PORT
protected-mode no
aclfile $RUN/users.acl
masteruser $REPLICATION_USER
masterauth $(cat "$SECRETS/replication-password")
EOF
}

# before_start may have turned feeds_replicas off.
write_users() {
  cat "$SECRETS/users.acl"
  echo "user $REPLICATION_USER reset resetchannels $feeds_replicas $(cat "$SECRETS/replication-rules")"
}

prepare_data() {
  if ! keeps_data; then
    # A full sync leaves a snapshot even so, and loading it would roll the shard back.
    rm -f /data/dump.rdb
  elif appends && [ -s /data/dump.rdb ] && ! has_append_only_file; then
    # The server would ignore the snapshot and start empty.
    cp /data/dump.rdb /data/appendonly.tmp && mv /data/appendonly.tmp /data/appendonly.aof
  fi
}

# A server that started just after a change may have been given the users from before it.
catch_up_with_users() {
  in_file=$(users_revision <"$SECRETS/users.acl")
  [ "$in_file" != "$loaded_users" ] || return 0
  live=$(cli ACL LIST | users_revision)
  [ -n "$live" ] || return 0
  if [ "$live" = "$loaded_users" ]; then
    log "taking up the new users"
    sed 's/^user /ACL SETUSER /' "$SECRETS/users.acl" | cli >/dev/null
  fi
  loaded_users=$in_file
}

users_revision() {
  sed -n 's/^user rediskube-revision .*~\([0-9a-f]*\).*/\1/p'
}

watch() {
  loaded_users=$(users_revision <"$RUN/users.acl")
  until [ "$(cli PING)" = PONG ]; do sleep 0.2; done
  while :; do
    date +%s >"$HEARTBEAT"
    catch_up_with_users
    tick
    sleep 2
  done
}

start() {
  rm -f "$RUN/started"
  umask 077
  feeds_replicas=on
  prepare_data
  write_config >"$RUN/redis.conf" || exit 1
  before_start
  write_users >"$RUN/users.acl" || exit 1
  umask 007
  watch &
  : >"$RUN/started"
  exec "$SERVER" "$RUN/redis.conf"
}

# Any answer will do, also "loading" or "busy": only a server that is stuck is worth killing.
is_alive() {
  [ ! -e "$RUN/started" ] || [ -n "$(cli PING)" ]
}

case ${1-} in
start) start ;;
ready) is_ready ;;
alive) is_alive ;;
stop) hand_over ;;
*) echo "usage: $0 start|ready|alive|stop" >&2 && exit 2 ;;
esac
