# shellcheck shell=sh disable=SC2034
# How a sentinel looks after itself. It keeps nothing across restarts: it starts with no primary,
# and watches the one that its peers name or, with no peer to ask, the only one there is.

PORT=$SENTINEL_PORT
USERS=$SECRETS/sentinel.acl
SERVER_FLAG=--sentinel
# Lines of a name and a value, for SENTINEL SET.
SETTINGS=/rediskube/scripts/sentinel-settings
ticks_in_doubt=0

before_start() {
  cat "$USERS" >"$RUN/users.acl"
  {
    write_listener
    cat <<EOF
dir $RUN
protected-mode no
aclfile $RUN/users.acl
sentinel myid $REDISKUBE_SENTINEL_ID
sentinel resolve-hostnames yes
sentinel announce-hostnames yes
sentinel announce-ip $REDISKUBE_HOST
sentinel sentinel-user $ADMIN
sentinel sentinel-pass $(cat "$SECRETS/admin-password")
EOF
  } >"$CONFIG"
}

tick() {
  watched=$(
    cli <<EOF
SENTINEL MASTER $REDISKUBE_MASTER_NAME
SENTINEL REPLICAS $REDISKUBE_MASTER_NAME
EOF
  )
  if has "$watched" 'No such master'; then
    pause=1
    watch_primary
  elif ! has "$watched" s_down || has "$watched" failover_in_progress || ! has_stale_address; then
    ticks_in_doubt=0
  elif [ $((ticks_in_doubt += 1)) -ge 3 ]; then
    log "looking up the members' addresses again"
    ticks_in_doubt=0
    cli SENTINEL REMOVE "$REDISKUBE_MASTER_NAME" >/dev/null
    watch_primary
  fi
}

watch_primary() {
  primary=$(named_primary)
  if [ -z "$primary" ]; then
    primary=$(for host in $(hosts_of 0); do if is_ours "$host" && leads "$host"; then echo "$host"; fi; done)
    [ "$(printf '%s\n' "$primary" | grep -c .)" = 1 ] || return 0
  fi
  log "watching $primary"
  {
    echo "SENTINEL MONITOR $REDISKUBE_MASTER_NAME $primary $DATA_PORT $(sed -n 's/^quorum //p' "$SETTINGS")"
    printf 'SENTINEL SET %s auth-user %s auth-pass %s %s\n' "$REDISKUBE_MASTER_NAME" "$ADMIN" \
      "$(cat "$SECRETS/admin-password")" "$(tr '\n' ' ' <"$SETTINGS")"
  } | cli >/dev/null
}

# Early releases of Redis 6.2 look a name up only once, and so take a member that has moved for down.
has_stale_address() {
  leads "$(printf '%s\n' "$watched" | sed -n '/^ip$/{n;p;q;}')" || return 1
  for host in $(printf '%s\n' "$watched" | sed -n '/^ip$/{n;h;};/s_down/{g;p;}'); do
    info=$(at "$host" INFO replication)
    if is_ours "$host" && { has "$info" role:master || has "$info" master_link_status:up; }; then return 0; fi
  done
  return 1
}

# A sentinel has no CONFIG SET, and nothing to lose. They take turns, so that a majority stays.
reload_certificate() {
  for peer in $(hosts_of sentinel); do
    [ "$peer" != "$REDISKUBE_HOST" ] || break
    sleep 10
  done
  log "starting again to take up the renewed certificate"
  kill -TERM "$$"
}

is_ready() {
  has "$(cli SENTINEL GET-MASTER-ADDR-BY-NAME "$REDISKUBE_MASTER_NAME")" "$DATA_PORT"
}

hand_over() {
  :
}
