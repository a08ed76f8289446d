# shellcheck shell=sh disable=SC2154
# When a script may promote a replica of a Redis Cluster: never while a member of the shard is
# silent, and without a vote only where no majority can have chosen otherwise.

# Since when this primary has held back. It outlasts the container.
HELD_SINCE=$RUN/held-since

# For a primary that has yet to start, whose line of nodes.conf is in self. Fails if it must not.
# While it is down, the other primaries can elect a replica by themselves.
yield_to_replica() {
  own_id=$(column 1 "$self") own_epoch=$(column 7 "$self")
  [ -s "$HELD_SINCE" ] || date +%s >"$HELD_SINCE"
  until settle_succession; do
    if [ $(($(date +%s) - $(cat "$HELD_SINCE"))) -ge "$ELECTION_SECONDS" ]; then
      may_lead_again || return 1
      break
    fi
    sleep 1
  done
  rm -f "$HELD_SINCE"
}

# After a power cut no replica qualifies, and the primary leads again.
settle_succession() {
  heir='' best_offset=-1 silent=''
  for host in $(siblings); do
    if ! look_at "$host"; then
      silent="$silent $host"
    elif leads_after "$own_epoch"; then
      return 0
    else
      consider_as_heir "$host"
    fi
  done
  if [ -n "$silent" ]; then
    [ -z "$heir" ] && ! has_data
  else
    [ -z "$heir" ] || promote "$heir" "$own_epoch"
  fi
}

# leads_after EPOCH: about the member that was last looked at.
leads_after() {
  owns_slots "$their_line" && [ "$(column 7 "$their_line")" -gt "$1" ]
}

consider_as_heir() {
  [ "$(column 4 "$their_line")" = "$own_id" ] || return 0
  offset=$(field slave_repl_offset "$their_info")
  if was_in_sync_until_we_stopped "$their_info" "$(read_heartbeat)" && [ "${offset:-0}" -gt "$best_offset" ]; then
    heir=$1 best_offset=${offset:-0}
  fi
}

# A primary that starts takes no new epoch, and so outbids nobody. But its replicas copy its data.
may_lead_again() {
  has_data || return 0
  # It may be only their names that fail.
  addresses=$(awk -v id="$own_id" '$4 == id' /data/nodes.conf | addresses_in)
  for address in $addresses; do
    if look_at "$address"; then consider_as_heir "$address"; fi
  done
  if [ -n "$heir" ]; then
    log "$heir may have later writes, and cannot be promoted until${silent:- most shards} can be reached"
  elif ! files_are_current; then
    log "the snapshot is old, and$silent may have later writes. Bring that member back, or set accept_data_loss = true"
  else
    return 0
  fi
  return 1
}

# promote HOST EPOCH: only for the member that led in that epoch, which knows that it is not serving.
promote() {
  log "promoting $1"
  at "$1" CLUSTER FAILOVER FORCE >/dev/null
  within 5 leads "$1" && return
  most_shards_answer && has_no_successor "$2" && claims_no_moved_slot "$1" || return 1
  log "too few primaries voted, so $1 takes over by itself"
  at "$1" CLUSTER FAILOVER TAKEOVER >/dev/null
  within 5 leads "$1"
}

# has_no_successor EPOCH
has_no_successor() {
  for sibling in $(siblings); do
    look_at "$sibling" && ! leads_after "$1" || return 1
  done
}

# claims_no_moved_slot HOST: a replica that has not heard of a move would win those slots back.
claims_no_moved_slot() {
  look_at "$1" || return 1
  claim=$(printf '%s\n' "$their_table" | grep "^$(column 4 "$their_line") ") || return 0
  for shard in $(other_shards); do
    for witness in $(hosts_of "$shard"); do
      if ! look_at "$witness" || ! leads_after "$(column 7 "$claim")"; then continue; fi
      if share_a_slot "$claim" "$their_line"; then return 1; fi
      break
    done
  done
}

# share_a_slot LINE LINE
share_a_slot() {
  printf '%s\n%s\n' "$1" "$2" | awk '
    { for (at = 9; at <= NF; at++) if ($at ~ /^[0-9]/) {
        last = split($at, ends, "-")
        for (slot = ends[1] + 0; slot <= ends[last] + 0; slot++) if (seen[slot]++) shared = 1
    } }
    END { exit !shared }'
}

other_shards() {
  cut -d ' ' -f 2 "$MEMBERS" | sort -u | grep -vxF "$REDISKUBE_SHARD"
}

# By any of their members, since every primary may be holding back as this one is.
most_shards_answer() {
  missing=$((($(other_shards | wc -l) + 1) / 2))
  for shard in $(other_shards); do
    [ "$missing" -gt 0 ] || break
    for witness in $(hosts_of "$shard"); do
      is_ours "$witness" || continue
      missing=$((missing - 1))
      break
    done
  done
  [ "$missing" = 0 ]
}

# For a replica, at a tick. A forced election does not wait for a better replica, as Redis's own does.
is_best_replica() {
  own_offset=$(field slave_repl_offset "$reply") silent=0 others=0
  for host in $(siblings); do
    if ! look_at "$host"; then
      silent=$((silent + 1))
    elif owns_slots "$their_line"; then
      return 1
    elif [ "$(column 4 "$their_line")" != "$primary_id" ]; then
      others=$((others + 1))
    elif [ -n "$(seconds_out_of_sync "$their_info")" ] &&
      [ "$(field slave_repl_offset "$their_info")" -gt "${own_offset:-0}" ]; then
      return 1
    fi
  done
  # The primary alone may be silent.
  [ "$silent" = 0 ] || [ $((silent + others)) = 1 ]
}
