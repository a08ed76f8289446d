#!/bin/sh
# What Kubernetes runs in a member's pod: start, started, ready, alive or stop.
#
# The file that REDISKUBE_SCRIPT names adds before_start, tick, is_ready and hand_over.
set -u

# shellcheck source=provider/kubernetes/scripts/common.sh
. /rediskube/scripts/common.sh
# shellcheck source=provider/kubernetes/scripts/tls.sh
. /rediskube/scripts/tls.sh
# shellcheck source=provider/kubernetes/scripts/cluster.sh
. "/rediskube/scripts/$REDISKUBE_SCRIPT"

# Longer than any pause in a tick.
WATCHER_STUCK_SECONDS=300
# Its time is when the container started.
BEGAN=$RUN/began
# For so long a new container is probed often. Probes are too costly to stay that frequent.
STARTING_SECONDS=60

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

show_members_revision() {
  read_members_revision
  [ "$members_revision" != "${shown_members-}" ] || return 0
  admit_peers && shown_members=$members_revision
}

read_users_revision() {
  while read -r _ name rules; do
    if [ "$name" = rediskube-revision ]; then users_revision=${rules##*~}; fi
  done <"$USERS"
}

# A failed redirection would end the shell if it were that of ":".
beat() {
  { true >"$HEARTBEAT" || touch "$HEARTBEAT"; } 2>/dev/null
}

watch() {
  until has "$(cli INFO)" uptime_in_seconds; do
    true >"$PULSE"
    sleep 0.3
    choose_ports
  done
  while :; do
    if beat; then
      has_beaten=yes
    elif [ "${has_beaten-yes}" = yes ]; then
      log "cannot write $HEARTBEAT"
      has_beaten=no
    fi
    catch_up_with_users
    show_members_revision
    choose_ports
    catch_up_with_certificate
    pause=$TICK_SECONDS
    tick
    true >"$PULSE"
    sleep "$pause"
  done
}

keep_watching() {
  while :; do
    (watch)
    log "the watcher ended with code $?, and starts again"
    sleep 1
  done
}

start() {
  trap 'exit 143' TERM INT
  true >"$BEGAN"
  is_stopping=no
  rm -f "$RUN/started" "$CONFIG.next" "$STOPPING"
  umask 007
  read_users_revision
  loaded_users=$users_revision
  prepare_certificate && before_start || exit 1
  true >"$PULSE"
  keep_watching &
  echo "$!" >"$RUN/watcher"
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

# A server lacks this user if the scripts of an earlier release started it, and has it with an
# outdated password once the admin's has changed.
admit_peers() {
  admitted=$(echo "ACL SETUSER $(peer_user)" | cli)
  [ "$admitted" = OK ] && true >"$RUN/admits-peers"
}

# Any answer will do, also "loading" or "busy": only a server that is stuck is worth killing.
is_alive() {
  [ -e "$RUN/started" ] || return 0
  admit_peers
  [ -n "$admitted" ] || return 1
  is_watched && return
  echo "the script that watches this member has ended or is stuck"
  return 1
}

# The clients of a member that has no others would wait for the next probe, so this one waits for it.
becomes_ready() {
  if { read -r _ && read -r _; } <"$MEMBERS"; then is_ready; else within 2 is_ready; fi
}

has_its_data() {
  [ -e /rediskube/scripts/restoring ] || return 0
  echo "the cluster is being restored from a backup"
  return 1
}

is_watched() {
  # New scripts must not restart a container that an earlier release started.
  [ -s "$RUN/watcher" ] || return 0
  read -r watcher <"$RUN/watcher"
  kill -0 "$watcher" 2>/dev/null && [ "$(seconds_since "$PULSE")" -lt "$WATCHER_STUCK_SECONDS" ]
}

case ${1-} in
start) start ;;
started) becomes_ready || { [ -e "$BEGAN" ] && [ "$(seconds_since "$BEGAN")" -ge "$STARTING_SECONDS" ]; } ;;
ready)
  [ -e "$RUN/admits-peers" ] || admit_peers
  is_ready && has_its_data
  ;;
alive) is_alive ;;
stop)
  true >"$STOPPING"
  # A script that still holds its server back has nothing to hand over.
  [ ! -e "$RUN/started" ] || hand_over
  ;;
*) echo "usage: $0 start|started|ready|alive|stop" >&2 && exit 2 ;;
esac
