# shellcheck shell=sh
# How a primary of a Redis Cluster hands over before it stops.

# Most of the pod's grace period. A step of a move takes 20 seconds, and longer only for a huge key.
MOVE_SECONDS=75

hand_over() {
  within "$MOVE_SECONDS" is_left_alone
  for _ in 1 2 3; do
    own=$(cli CLUSTER NODES | own_line)
    owns_slots "$own" || return 0
    heir=$(liveliest_replica)
    [ -n "$heir" ] || return 0
    within 5 heir_knows_our_slots
    # Valkey's replicas have the marks already.
    if has "$own" '->-' && [ "$SERVER" = redis-server ]; then
      hand_over_with_marks && return
    else
      at "$heir" CLUSTER FAILOVER >/dev/null
      within 6 is_relieved
    fi
  done
}

# A server that is busy with a large key gives no answer, which tells nothing of its role.
is_left_alone() {
  has "$(cli INFO replication)" role:slave && return
  # An apply begins no move on a primary that has this setting, and no restart inherits it.
  is_ok CONFIG SET cluster-replica-no-failover yes &&
    clients=$(cli CLIENT LIST TYPE normal) && [ -n "$clients" ] && ! has "$clients" ' name=rediskube-move '
}

# A replica whose node has lost power stays "online" for a minute.
liveliest_replica() {
  cli INFO replication | sed -n 's/^slave[0-9]*:ip=\([^,]*\),.*state=online.*lag=\([0-9]*\).*/\2 \1/p' |
    sort -n | sed -n '1s/.* //p'
}

slots_in() {
  printf '%s\n' "$1" | sed 's/ \[.*//' | cut -d ' ' -f 9-
}

# It claims the slots that it thinks are ours, and would win back those that have just moved.
heir_knows_our_slots() {
  [ "$(slots_in "$(at "$heir" CLUSTER NODES | grep "^${own%% *} ")")" = "$(slots_in "$(cli CLUSTER NODES | own_line)")" ]
}

# Without the marks, the heir would let clients create anew the keys that have moved. So it takes no
# write until it has them, and this server sends no reader to it before then.
hand_over_with_marks() {
  is_attended=no
  if is_held_by_an_apply; then is_attended=yes; fi
  cli CLIENT PAUSE 8000 WRITE >/dev/null
  paused_at=$(field master_repl_offset "$(cli INFO replication)")
  marks=$(cli CLUSTER NODES | own_line | tr ' ' '\n' | sed -n 's/^\[\([0-9]*\)->-\(.*\)\]$/CLUSTER SETSLOT \1 MIGRATING \2/p')
  if ! within 2 heir_has_it_all || [ "$(at "$heir" CLIENT PAUSE 15000 WRITE)" != OK ]; then
    cli CLIENT UNPAUSE >/dev/null
    return 1
  fi
  cli CLIENT PAUSE 1000 ALL >/dev/null
  at "$heir" CLUSTER FAILOVER >/dev/null
  if within 6 leads "$heir"; then
    within 20 mark_heir && log "handed over to $heir with the open slots"
    [ "$is_attended" = yes ] || tell_receivers
    return 0
  fi
  at "$heir" CLIENT UNPAUSE >/dev/null
  within 5 leads localhost
  return 1
}

# Each try renews the pause, which must not end while a mark is missing.
mark_heir() {
  printf 'CLIENT PAUSE 15000 WRITE\n%s\nCLIENT UNPAUSE\n' "$marks" | send_all "$heir"
}

# send_all HOST: the commands on stdin, at once. A server saves its table after each mark that comes
# by itself, and a thousand of those can outlast a call.
send_all() {
  has "$(at "$1" --pipe)" replies:
}

# A receiver ignores all news of a slot that it imports, so it would take these for unserved, and
# refuse every key. It drops its marks until it has heard of the heir, and keeps the keys.
tell_receivers() {
  heir_id=$(at "$heir" CLUSTER MYID)
  for receiver_id in $(printf '%s\n' "$marks" | cut -d ' ' -f 5 | sort -u); do
    receiver=$(at "$heir" CLUSTER NODES | sed -n "s/^$receiver_id \([^@]*\):[0-9]*@.*/\1/p")
    its_marks=$(printf '%s\n' "$marks" | grep " $receiver_id\$")
    printf '%s\n' "$its_marks" | sed 's/MIGRATING.*/STABLE/' | send_all "$receiver"
    within 15 knows_the_heir
    printf '%s\n' "$its_marks" | sed "s/MIGRATING.*/IMPORTING $heir_id/" | send_all "$receiver"
  done
}

knows_the_heir() {
  [ "$(slots_in "$(at "$receiver" CLUSTER NODES | grep "^$heir_id ")")" = "$(slots_in "$(at "$heir" CLUSTER NODES | own_line)")" ]
}

heir_has_it_all() {
  heir_offset=$(field slave_repl_offset "$(at "$heir" INFO replication)")
  [ -n "$paused_at" ] && [ "${heir_offset:-0}" -ge "$paused_at" ]
}

is_relieved() {
  ! cli INFO replication | grep -q '^slave[0-9]*:.*state=online' || ! leads localhost
}
