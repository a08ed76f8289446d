# shellcheck shell=sh disable=SC2034,SC2153,SC2154
# How a member of a Redis Cluster looks after itself between applies.
#
# A line of CLUSTER NODES is: id, address, flags, primary, ping, pong, epoch, link, slots.

# shellcheck source=provider/kubernetes/scripts/data.sh
. /rediskube/scripts/data.sh
# shellcheck source=provider/kubernetes/scripts/promotion.sh
. /rediskube/scripts/promotion.sh
# shellcheck source=provider/kubernetes/scripts/lost-slots.sh
. /rediskube/scripts/lost-slots.sh
# shellcheck source=provider/kubernetes/scripts/handover.sh
. /rediskube/scripts/handover.sh

PEER_RULES='+acl|whoami +echo +info +cluster|nodes +cluster|myid +cluster|failover +cluster|setslot +client|pause +client|unpause'
if has_both_ports; then PEER_RULES="$PEER_RULES +config|get"; fi
# One line for each member: its name, its endpoint type and any host name.
ANNOUNCED=/rediskube/scripts/announced
HOME_AFTER_SECONDS=30
# Each takes several processes, so all members asking all others would swamp the nodes.
MOST_INTRODUCTIONS=8
moved_turn=0 stranger_turn=0
TICKS_BETWEEN_JOINS=7
ticks_to_rest=0
in_sync_for=0
stands_aside=no
held_back_since=

# column NUMBER LINE
column() {
  printf '%s\n' "$2" | cut -s -d ' ' -f "$1"
}

own_line() {
  grep '^[^ ]* [^ ]* myself'
}

# The slots follow the state of the link.
owns_slots() {
  case $1 in *connected\ [0-9]*) return 0 ;; esac
  return 1
}

# look_at HOST: sets their_table, their_line and their_info, which has the table too. It fails for a
# member that is silent.
look_at() {
  their_reply=$(printf 'ACL WHOAMI\nCLUSTER NODES\nINFO\n' | at "$1")
  has_logged_in "$their_reply" && has "$their_reply" "# Server" || return 1
  their_info=$their_reply their_table=${their_reply%%"# Server"*}
  their_table=${their_table#*"$NL"}
  their_line=$(printf '%s\n' "$their_table" | own_line)
  return 0
}

write_cluster_config() {
  cat <<EOF
cluster-enabled yes
cluster-config-file nodes.conf
cluster-allow-replica-migration no
cluster-replica-no-failover $stands_aside
cluster-announce-ip $POD_IP
replica-announce-ip $POD_IP
EOF
  if has_both_ports || [ "$PORT" != 6379 ]; then echo "cluster-port $BUS_PORT"; fi
  [ -z "$TLS_PORT" ] || echo "tls-cluster $(bus_uses_tls)"
  read_announced
  # Redis 6.2 can only send clients to an address.
  if [ -n "$announced_host" ] && ! "$SERVER" --version | grep -q ' v=6\.'; then
    printf 'cluster-announce-hostname %s\ncluster-preferred-endpoint-type %s\n' "$announced_host" "$endpoint_type"
  fi
}

# Sets announced_host and endpoint_type. With no word of an apply, a member that has a certificate
# announces its name, which clients check the certificate against.
read_announced() {
  announced_host=${TLS_PORT:+$REDISKUBE_HOST} endpoint_type=hostname
  [ -e "$ANNOUNCED" ] || return 0
  while read -r name type host; do
    [ "$name" != "$REDISKUBE_MEMBER" ] || announced_host=$host endpoint_type=$type
  done <"$ANNOUNCED"
}

# The bus has one protocol for all. An apply switches the first member and then the others, so if it
# is cut off they all do as the first that answers. If none does, the switch has yet to come.
bus_uses_tls() {
  if [ -z "$used_tls" ]; then
    echo "$uses_tls"
    return
  fi
  while read -r _ _ _ host; do
    setting_at "$host" tls-cluster && return
  done <"$MEMBERS"
  echo "$used_tls"
}

# Ours is read first, so that a switch between the two readings is not undone.
follow_bus() {
  [ -z "$used_tls" ] || pause=1
  own_bus=$(setting_at localhost tls-cluster) || return 0
  wanted_bus=$(bus_uses_tls)
  [ "$own_bus" != "$wanted_bus" ] || return 0
  is_ok CONFIG SET tls-cluster "$wanted_bus" && log "set tls-cluster to $wanted_bus, as the other members have it"
}

before_start() {
  prepare_data || return
  if awaits_handover; then stands_aside=yes; fi
  { write_config && write_cluster_config; } >"$CONFIG" || return
  self=$(own_line 2>/dev/null </data/nodes.conf)
  # The receiver of a first batch has keys before it has slots.
  if { owns_slots "$self" || has "$self" '-<-'; } && [ -n "$(siblings)" ]; then
    if owns_slots "$self"; then yield_to_replica || return; fi
    if ! has_data; then
      log "this primary has lost its data, and joins as a new member so as not to wipe its replicas"
      mv /data/nodes.conf /data/nodes.conf.lost
    fi
  fi
  # A replica that finds an empty server at its primary's address would copy it.
  feeds_replicas=off
  if has_joined; then feeds_replicas=on; fi
  write_users "$feeds_replicas" >"$RUN/users.acl"
}

# A table alone does not show it: a new member writes one at its first start.
has_joined() {
  [ -s /data/nodes.conf ] || return 1
  owns_slots "$self" || has "$self" slave || has "$self" '-<-' ||
    cut -s -d ' ' -f 4 /data/nodes.conf | grep -qxF "$(column 1 "$self")"
}

tick() {
  if has_both_ports; then follow_bus; fi
  reply=$(
    cli <<EOF
CLUSTER NODES
INFO replication
EOF
  )
  table=${reply%%"# Replication"*}
  find_line '*myself,*' "$table" || return 0
  role=${found_line#*myself,}
  case $table in *disconnected* | *,fail* | *noaddr*)
    meet_moved_members
    awaits_handover || forget_replaced_members
    ;;
  esac
  # A member that is stopping must not become a primary.
  if awaits_handover || [ -e "$STOPPING" ]; then return; fi
  if [ "$stands_aside" = yes ] && is_ok CONFIG SET cluster-replica-no-failover no; then stands_aside=no; fi
  if has "$role" nofailover; then stand_again; else held_back_since=; fi
  if has "$role" slave; then
    start_feeding_replicas
    find_primary_line
    follow_successor || mind_primary
  else
    in_sync_for=0
    if owns_slots "$role"; then start_feeding_replicas; else join_when_due; fi
  fi
}

# An apply joins its members itself, and may have a hundred waiting here.
join_when_due() {
  if [ "$ticks_to_rest" -gt 0 ]; then
    ticks_to_rest=$((ticks_to_rest - 1))
  else
    join_shard
    if is_held_by_an_apply; then ticks_to_rest=$TICKS_BETWEEN_JOINS; fi
  fi
}

# A move keeps its source's replicas from elections until they know the slots' new owner, and may
# have been cut off. Word from every other primary is as good.
stand_again() {
  : "${held_back_since:=$(date +%s)}"
  printf '%s\n' "$table" | awk -v since="$held_back_since" -v ours="$(column 2 "$role")" \
    '$3 ~ /^master/ && $1 != ours && $6 / 1000 < since + 2 { exit 1 }' || return 0
  [ ! -e "$STOPPING" ] && is_ok CONFIG SET cluster-replica-no-failover no && log "standing in elections again"
}

start_feeding_replicas() {
  if [ "$feeds_replicas" = off ] && is_ok ACL SETUSER "rediskube-replication-$REDISKUBE_SHARD" on; then
    feeds_replicas=on
  fi
}

# The flag "nofailover" is no fault.
healthy_lines() {
  printf '%s\n' "$table" | grep ' connected' | grep -vE '^[^ ]* [^ ]* [^ ]*(,fail|noaddr|handshake)'
}

member_addresses() {
  addresses_of "${REDISKUBE_HOST#*.}"
}

# Reads lines of a table.
addresses_in() {
  sed -n 's/^[^ ]* \([^@]*\):[0-9]*@.*/\1/p'
}

# addresses_outside TABLE: reads addresses, and writes those that are in none of its lines.
addresses_outside() {
  grep -vxF "$(printf '%s\n' "$1" | addresses_in)"
}

# choose_few TURN: reads addresses, and writes some of them, and the next ones in the next turn. Gossip
# tells of the rest, mostly before their turn comes.
choose_few() {
  awk -v turn="$1" -v most="$MOST_INTRODUCTIONS" '{ all[NR - 1] = $0 }
    END { for (at = 0; at < NR && at < most; at++) print all[(NR > most ? turn * most + at : at) % NR] }'
}

# Servers never look for each other by name, so after a restart they must be introduced again.
meet_moved_members() {
  listed=$(member_addresses)
  # A member that was replaced while its node was cut off has no name any more, and must stay out.
  has "$NL$listed$NL" "$NL$POD_IP$NL" || return 0
  # A server that meets itself can take its own old word for news, and forget that it is a replica.
  few=$(echo "$listed" | grep -vxF "$POD_IP" | addresses_outside "$(healthy_lines)" | choose_few "$moved_turn")
  moved_turn=$((moved_turn + 1))
  for address in $few; do
    # An id that we know is proof enough that the server is one of ours.
    id=$(at "$address" CLUSTER MYID)
    if [ "${#id}" = 40 ] && has "$NL$table" "$NL$id "; then
      cli CLUSTER MEET "$address" "$PORT" "$BUS_PORT" >/dev/null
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
  orphan='' best_offset=-1 all_answer=yes blank=" $REDISKUBE_HOST " tables=$table
  for host in $(siblings); do
    if ! look_at "$host" || ! has "$their_info" "${NL}loading:0"; then
      all_answer=no
      continue
    fi
    if owns_slots "$their_line"; then
      follow "$(column 1 "$their_line")" "$(printf '%s\n' "$their_table" | owners)"
      return
    fi
    tables=$tables$NL$their_table
    if has "$their_info" role:master; then blank="$blank$host "; fi
    primary=$(printf '%s\n' "$their_table" | grep "^$(column 4 "$their_line") ")
    owns_slots "$primary" || continue
    has "$primary" ' disconnected' || has "$(column 3 "$primary")" ,fail || all_answer=no
    offset=$(field slave_repl_offset "$their_info")
    if { [ -n "$(seconds_out_of_sync "$their_info")" ] || has "$their_info" :keys=; } &&
      [ "${offset:-0}" -gt "$best_offset" ]; then
      orphan=$host best_offset=${offset:-0}
    fi
  done
  # With every other member accounted for, the missing primary can only have been this one.
  [ "$all_answer" = yes ] || return 0
  if [ -n "$orphan" ]; then promote "$orphan" -1; else serve_lost_slots "$blank" "$tables"; fi
}

# meet ADDRESSES: a few of those that the table lacks.
meet() {
  few=$(echo "$1" | addresses_outside "$table" | choose_few "$stranger_turn")
  stranger_turn=$((stranger_turn + 1))
  for address in $few; do
    if is_ours "$address"; then cli CLUSTER MEET "$address" "$PORT" "$BUS_PORT" >/dev/null; fi
  done
}

meet_others() {
  meet "$(member_addresses)"
}

# The lines of a table that have slots.
owners() {
  grep 'connected [0-9]'
}

# follow ID OWNERS: as that primary's table has them. They are met first: two new members that meet
# take small epochs, and a replaced primary that ties with one of those outbids its successor.
follow() {
  meet "$(member_addresses | grep -xF "$(printf '%s\n' "$2" | addresses_in)")"
  within 1 knows_most_of "$2" || return 0
  # The server refuses this while it holds keys or slots.
  within 1 is_ok CLUSTER REPLICATE "$1" || return 0
  log "following $1"
  table=$(cli CLUSTER NODES)
  meet_others
}

# A replica counts its votes among the primaries that it knows, which may be a partition's small side.
knows_most_of() {
  [ $((2 * $(cli CLUSTER NODES | owners | wc -l))) -gt "$(printf '%s\n' "$1" | wc -l)" ]
}

# Sets primary_id and primary_line.
find_primary_line() {
  primary_id=${role#* }
  primary_id=${primary_id%% *}
  find_line "$primary_id *" "$table"
  primary_line=$found_line
}

# A replica that first hears of a failover from the old primary can go on following that one.
follow_successor() {
  has "$primary_line" ' slave' || return 1
  successor=$(column 4 "$primary_line")
  owns_slots "$(healthy_lines | grep "^$successor ")" || return 1
  is_ok CLUSTER REPLICATE "$successor" && log "following $successor, which has succeeded our primary"
}

mind_primary() {
  if has "$reply" master_link_status:up; then
    in_sync_for=$((in_sync_for + TICK_SECONDS))
    if [ "$in_sync_for" -gt "$HOME_AFTER_SECONDS" ] && is_home_primary; then go_home; fi
    return
  fi
  in_sync_for=0
  follow_moved_primary
  behind=$(seconds_out_of_sync "$reply")
  # Redis never fails over a primary whose address has gone to another server.
  if [ "${behind:-0}" -ge 10 ] && has "$primary_line" noaddr && is_best_replica; then
    log "another server has the primary's address"
    cli CLUSTER FAILOVER FORCE >/dev/null
  fi
}

# Redis goes on calling its primary's old address when it has heard the new one from a third member.
follow_moved_primary() {
  healthy_primary=$(healthy_lines | grep "^$primary_id ") || return 0
  has "$healthy_primary" " $(field master_host "$reply"):" && return
  log "following the primary to its new address"
  cli CLUSTER REPLICATE "$primary_id" >/dev/null
}

go_home() {
  [ -z "$held_back_since" ] || return 0
  # Outside clients could not follow.
  [ ! -e "/rediskube/scripts/unrouted-$REDISKUBE_MEMBER" ] || return 0
  if is_held_by_an_apply || ! slots_are_closed "$(field master_host "$reply")" || ! files_are_whole localhost; then
    return
  fi
  log "taking the home role back"
  cli CLUSTER FAILOVER >/dev/null
  in_sync_for=0
}

# A failover drops the marks of slots that are on their way.
slots_are_closed() {
  closed_line=$(at "$1" CLUSTER NODES | own_line) && ! has "$closed_line" '['
}

is_ready() {
  info=$(
    cli <<EOF
INFO persistence
INFO replication
CLUSTER INFO
EOF
  )
  note_persistence "$info"
  has "$info" cluster_slots_assigned:16384 && has "$info" "${NL}loading:0" &&
    { has "$info" role:master || has "$info" master_link_status:up; }
}
