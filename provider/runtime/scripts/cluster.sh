# shellcheck shell=sh
# How a member of a Redis Cluster looks after itself between applies.
#
# A line of CLUSTER NODES is: id, address, flags, primary, ping, pong, epoch, link, slots.

HOME_AFTER_SECONDS=30
in_sync_since=

# column NUMBER LINE
column() {
  printf '%s\n' "$2" | cut -s -d ' ' -f "$1"
}

own_line() {
  grep '^[^ ]* [^ ]* myself'
}

owns_slots() {
  column 9 "$1" | grep -q '^[0-9]'
}

before_start() {
  cat >>"$RUN/redis.conf" <<EOF
cluster-enabled yes
cluster-config-file nodes.conf
cluster-allow-replica-migration no
cluster-announce-ip $POD_IP
EOF
  self=$(own_line 2>/dev/null </data/nodes.conf)
  if owns_slots "$self" && [ -n "$(siblings)" ]; then
    yield_to_replica "$(column 1 "$self")"
    if ! has_data; then
      log "this primary has lost its data, and joins as a new member so as not to wipe its replicas"
      mv /data/nodes.conf /data/nodes.conf.lost
    fi
  fi
  # A replica that finds an empty server at its primary's address would copy it.
  # shellcheck disable=SC2034
  [ -s /data/nodes.conf ] || feeds_replicas=off
}

# yield_to_replica OUR_ID. After a power cut no replica qualifies, and the primary leads again.
yield_to_replica() {
  heir='' best_offset=-1
  for host in $(siblings); do
    is_ours "$host" || continue
    [ "$(column 4 "$(at "$host" CLUSTER NODES | own_line)")" = "$1" ] || continue
    info=$(at "$host" INFO replication)
    offset=$(field slave_repl_offset "$info")
    if was_in_sync_until_we_stopped "$info" && [ "${offset:-0}" -gt "$best_offset" ]; then
      heir=$host best_offset=${offset:-0}
    fi
  done
  [ -z "$heir" ] || promote "$heir"
}

# Only for the member that was the heir's primary, which knows that it is not serving.
promote() {
  log "promoting $1"
  at "$1" CLUSTER FAILOVER FORCE >/dev/null
  within 5 leads "$1" && return
  log "too few primaries voted, so $1 takes over by itself"
  at "$1" CLUSTER FAILOVER TAKEOVER >/dev/null
  within 5 leads "$1"
}

tick() {
  table=$(cli CLUSTER NODES)
  self=$(printf '%s\n' "$table" | own_line) || return 0
  if printf '%s\n' "$table" | grep -qE ' disconnected|fail|noaddr'; then
    meet_moved_members
    forget_replaced_members
  fi
  if has "$self" myself,slave; then
    start_feeding_replicas
    mind_primary
  else
    in_sync_since=
    if owns_slots "$self"; then start_feeding_replicas; else join_shard; fi
  fi
}

start_feeding_replicas() {
  if [ "$feeds_replicas" = off ] && [ "$(cli ACL SETUSER "$REPLICATION_USER" on)" = OK ]; then
    feeds_replicas=on
  fi
}

healthy_lines() {
  printf '%s\n' "$table" | grep ' connected' | grep -vE '^[^ ]* [^ ]* [^ ]*(fail|noaddr|handshake)'
}

member_addresses() {
  read -r _ _ _ any_host <"$MEMBERS"
  addresses_of "${any_host#*.}"
}

# Servers never look for each other by name, so after a restart they must be introduced again.
meet_moved_members() {
  healthy=$(healthy_lines)
  for address in $(member_addresses); do
    if has "$healthy" " $address:" || ! is_ours "$address"; then continue; fi
    id=$(at "$address" CLUSTER MYID)
    if [ -n "$id" ] && printf '%s\n' "$table" | grep -q "^$id "; then
      cli CLUSTER MEET "$address" "$PORT" >/dev/null
    fi
  done
}

# A member that lost its volume comes back under a new id.
forget_replaced_members() {
  [ "$(healthy_lines | wc -l)" -ge "$(wc -l <"$MEMBERS")" ] || return 0
  printf '%s\n' "$table" | while read -r id _ flags _ _ _ _ _ slots; do
    case $flags in *,fail | *,fail,* | *noaddr*) [ -n "$slots" ] || cli CLUSTER FORGET "$id" >/dev/null ;; esac
  done
}

# For a primary with no slots: a new member, or one that came back empty.
join_shard() {
  orphan='' best_offset=-1 all_answer=yes
  for host in $(siblings); do
    their_table=
    if is_ours "$host"; then their_table=$(at "$host" CLUSTER NODES); fi
    line=$(printf '%s\n' "$their_table" | own_line) || all_answer=no
    if owns_slots "$line"; then
      follow "$(column 1 "$line")"
      return
    fi
    primary=$(printf '%s\n' "$their_table" | grep "^$(column 4 "$line") ")
    owns_slots "$primary" || continue
    has "$primary" ' disconnected' || has "$(column 3 "$primary")" fail || all_answer=no
    info=$(at "$host" INFO)
    offset=$(field slave_repl_offset "$info")
    if [ -n "$(seconds_out_of_sync "$info")$(field db0 "$info")" ] && [ "${offset:-0}" -gt "$best_offset" ]; then
      orphan=$host best_offset=${offset:-0}
    fi
  done
  # With every other member accounted for, the missing primary can only have been this one.
  if [ -n "$orphan" ] && [ "$all_answer" = yes ]; then promote "$orphan"; fi
}

follow() {
  for address in $(member_addresses); do
    if ! has "$table" " $address:" && is_ours "$address"; then
      cli CLUSTER MEET "$address" "$PORT" >/dev/null
    fi
  done
  # The server refuses this while it holds keys or slots.
  within 1 is_ok CLUSTER REPLICATE "$1" && log "following $1"
}

is_ok() {
  [ "$(cli "$@")" = OK ]
}

mind_primary() {
  behind=$(seconds_out_of_sync "$(cli INFO replication)")
  primary=$(printf '%s\n' "$table" | grep "^$(column 4 "$self") ")
  if [ "$behind" = 0 ]; then
    in_sync_since=${in_sync_since:-$(date +%s)}
    if [ $(($(date +%s) - in_sync_since)) -ge "$HOME_AFTER_SECONDS" ] && is_home_primary; then go_home; fi
    return
  fi
  in_sync_since=
  # Redis never fails over a primary whose address has gone to another server.
  if has "$primary" noaddr && [ "${behind:-0}" -ge 10 ]; then
    log "another server has the primary's address"
    cli CLUSTER FAILOVER FORCE >/dev/null
  fi
}

go_home() {
  address=$(column 2 "$primary")
  address=${address%@*}
  if is_held_by_an_apply || ! slots_are_closed "${address%:*}" || ! files_are_whole localhost; then return; fi
  log "taking the home role back"
  cli CLUSTER FAILOVER >/dev/null
  in_sync_since=
}

# A failover drops the marks of slots that are on their way.
slots_are_closed() {
  closed_line=$(at "$1" CLUSTER NODES | own_line) && ! has "$closed_line" '['
}

files_are_whole() {
  ! at "$1" INFO persistence | grep -qE '^aof_rewrite_(in_progress|scheduled):1'
}

is_ready() {
  info=$(printf 'INFO persistence\nINFO replication\nCLUSTER INFO\n' | cli)
  has "$info" cluster_slots_assigned:16384 && [ "$(field loading "$info")" = 0 ] &&
    { has "$info" role:master || has "$info" master_link_status:up; }
}

hand_over() {
  within 10 is_at_rest
  for _ in 1 2 3; do
    owns_slots "$(cli CLUSTER NODES | own_line)" || return 0
    heir=$(cli INFO replication | sed -n 's/^slave[0-9]*:ip=\([^,]*\),.*state=online.*/\1/p' | head -n 1)
    [ -n "$heir" ] || return 0
    at "$heir" CLUSTER FAILOVER >/dev/null
    within 6 is_relieved
  done
}

is_at_rest() {
  ! cli CLUSTER NODES | own_line | grep -qF '['
}

is_relieved() {
  ! cli INFO replication | grep -q '^slave[0-9]*:.*state=online' || ! leads localhost
}
