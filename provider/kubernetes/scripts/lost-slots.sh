# shellcheck shell=sh disable=SC2154
# How a shard of a cache serves its slots again, empty, once none of its members has them.

# A line for each shard, with the slots that it had at the last apply. The provider writes it only
# for a cluster that keeps no data on volumes.
RECORDED_SLOTS=/rediskube/scripts/may-serve-empty

# serve_lost_slots BLANK TABLES: the shard's primaries with no slots, and all its members' tables.
serve_lost_slots() {
  grep -qs "^$REDISKUBE_SHARD " "$RECORDED_SLOTS" && is_first_of "$1" || return 0
  # An apply gives out slots itself.
  is_held_by_an_apply && return
  tables=$2 reserved=
  for shard in $(other_shards); do account_for "$shard" || return 0; done
  taken="$reserved $(printf '%s\n' "$tables" | grep -vE '^[^ ]* [^ ]* [^ ]*(,fail|noaddr)' | slot_ranges)"
  lost=$(echo "$taken" | slots_outside)
  [ -n "$lost" ] || return 0
  meet_others
  within 3 knows_epoch "$(printf '%s\n' "$tables" | cut -s -d ' ' -f 7 | sort -n | tail -n 1)" || return 0
  log "no member of this shard has its data, so its slots are served empty"
  bound=$(echo "$taken $(cli CLUSTER NODES | slot_ranges | slots_outside)" | slots_outside)
  cli >/dev/null <<END
MULTI
${bound:+CLUSTER DELSLOTS$bound}
CLUSTER ADDSLOTS$lost
CLUSTER BUMPEPOCH
EXEC
END
}

# is_first_of HOSTS: the home primary comes first, and a retiring member not at all.
is_first_of() {
  for home_role in primary replica; do
    while read -r _ _ their_role host; do
      if [ "$their_role" = "$home_role" ] && has "$1" " $host "; then
        [ "$host" = "$REDISKUBE_HOST" ]
        return
      fi
    done <"$MEMBERS"
  done
  return 1
}

# account_for SHARD: adds to tables and, if it has no primary either, its slots to reserved. It fails
# if a silent member may be that primary.
account_for() {
  is_whole=yes
  for host in $(hosts_of "$1"); do
    if ! look_at "$host" || [ -z "$their_line" ]; then
      is_whole=no
      continue
    fi
    tables=$tables$NL$their_table
    if owns_slots "$their_line"; then return 0; fi
  done
  reserved="$reserved $(sed -n "s/^$1 //p" "$RECORDED_SLOTS")"
  [ "$is_whole" = yes ]
}

# So that the next epoch is later than that of the primary that is gone.
knows_epoch() {
  known=$(field cluster_current_epoch "$(cli CLUSTER INFO)")
  [ "${known:--1}" -ge "$1" ]
}

slot_ranges() {
  cut -s -d ' ' -f 9-
}

# Reads ranges of slots, and writes every other slot with a space before it.
slots_outside() {
  tr -s ' ,' '\n' | awk -F - '
    /^[0-9]/ { for (slot = $1 + 0; slot <= $NF + 0; slot++) taken[slot] = 1 }
    END { for (slot = 0; slot < 16384; slot++) if (!(slot in taken)) printf " %d", slot }'
}
