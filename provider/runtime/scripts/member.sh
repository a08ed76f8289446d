#!/bin/sh
# What Kubernetes runs in a member's pod: start, ready, alive or stop.
#
# The file that REDISKUBE_SCRIPT names adds before_start, tick, is_ready and hand_over.
set -u

# shellcheck source=provider/runtime/scripts/common.sh
. /rediskube/scripts/common.sh
# shellcheck source=provider/runtime/scripts/cluster.sh
. "/rediskube/scripts/$REDISKUBE_SCRIPT"

# A server that started just after a change may have been given the users from before it.
catch_up_with_users() {
  read_users_revision
  [ "$users_revision" != "$loaded_users" ] || return 0
  live=$(cli ACL LIST)
  has "$live" rediskube-revision || return 0
  if has "$live" "~$loaded_users"; then
    log "taking up the new users"
    sed 's/^user /ACL SETUSER /' "$USERS" | cli >/dev/null
  fi
  loaded_users=$users_revision
}

read_users_revision() {
  while read -r _ name rules; do
    if [ "$name" = rediskube-revision ]; then users_revision=${rules##*~}; fi
  done <"$USERS"
}

read_certificate() {
  certificate=
  [ -d "$TLS" ] || return 0
  for file in "$TLS/tls.crt" "$TLS/ca.crt" "$OLD_CA"; do
    [ -e "$file" ] || continue
    while read -r line; do certificate=$certificate$line; done <"$file"
  done
}

write_trusted() {
  [ -d "$TLS" ] || return 0
  { cat "$TLS/ca.crt" && echo && if [ -e "$OLD_CA" ]; then cat "$OLD_CA"; fi; } >"$TRUSTED.new" &&
    mv "$TRUSTED.new" "$TRUSTED"
}

catch_up_with_certificate() {
  read_certificate
  if [ "$certificate" != "$loaded_certificate" ] && write_trusted && reload_certificate; then
    log "took up the renewed certificate"
    loaded_certificate=$certificate
  fi
}

watch() {
  until has "$(cli INFO)" uptime_in_seconds; do sleep 0.3; done
  while :; do
    : >"$HEARTBEAT"
    catch_up_with_users
    catch_up_with_certificate
    pause=$TICK_SECONDS
    tick
    sleep "$pause"
  done
}

start() {
  trap 'exit 143' TERM INT
  is_stopping=no
  rm -f "$RUN/started" "$CONFIG.next"
  umask 007
  read_users_revision
  read_certificate
  loaded_users=$users_revision loaded_certificate=$certificate
  write_trusted && before_start || exit 1
  watch &
  serve
  # A sentinel takes up a new config by starting again.
  while [ "$is_stopping" = no ] && mv "$CONFIG.next" "$CONFIG" 2>/dev/null; do serve; done
  exit "$status"
}

# The shell stays, since a server would not reap the orphans that BusyBox's timeout leaves.
serve() {
  # shellcheck disable=SC2086 # an empty flag is no argument
  "$SERVER" "$CONFIG" $SERVER_FLAG &
  server=$!
  trap 'is_stopping=yes; kill -TERM "$server"' TERM INT
  echo "$server" >"$RUN/started"
  wait "$server"
  status=$?
  # A signal ends the wait before the server has saved its data.
  while kill -0 "$server" 2>/dev/null; do
    wait "$server"
    status=$?
  done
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
