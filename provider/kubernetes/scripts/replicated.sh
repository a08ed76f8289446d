# shellcheck shell=sh disable=SC2154,SC2034
# How a data member looks after itself in Sentinel and standalone mode.
#
# Every start is parked: the server follows a port where nothing listens, so it takes no writes and
# feeds no replica. It then follows the primary or, if there is none, the members work out who led
# last. Whoever changes a server's role also has it rewrite its config file, which is on the volume
# and so is the record of that role.

# shellcheck source=provider/kubernetes/scripts/data.sh
. /rediskube/scripts/data.sh

PEER_RULES='+acl|whoami +info +replicaof +config|get +config|set +config|rewrite'
CONFIG=/data/rediskube.conf
# When the member took its last role, and whom it followed or "-" if it led.
LAST_ROLE=/data/.last-role
PARKED='replicaof 127.0.0.1 1'
# Outlasts the time that sentinels take to demote a primary, should this script be killed halfway.
PAUSE_MS=30000
# Longer than DNS servers usually keep an answer.
NAME_CACHE_SECONDS=45
# The proxies' check logs in as this user, so a member is hidden from them while the user is off.
PROXY_USER=rediskube-exporter
# There from a start until the sentinels could fail over to this member.
UNSEEN=$RUN/unseen
ticks_without_primary=0
ticks_replaced=0
last_upstream=
led=no

before_start() {
  prepare_data || return
  [ -z "${REDISKUBE_MASTER_NAME-}" ] || true >"$UNSEEN"
  if [ -s "$CONFIG" ] && ! grep -qxF "$PARKED" "$CONFIG"; then
    followed=$(sed -n 's/^replicaof \([^ ]*\) .*/\1/p' "$CONFIG")
    echo "$(date -r "$CONFIG" +%s)+${followed:--}" >"$LAST_ROLE" && sync
    last_upstream=$(sed -n 's/^replicaof //p' "$CONFIG")
  fi
  last_role=0+-
  if has_data && [ -s "$LAST_ROLE" ]; then last_role=$(cat "$LAST_ROLE"); fi
  last_beat=$(read_heartbeat)
  may_lead_unasked=no
  if files_are_current; then may_lead_unasked=yes; fi
  {
    write_config
    echo "$PARKED"
    echo "replica-announce-ip $REDISKUBE_HOST"
    # Sentinels would promote it before it has the data.
    echo "replica-priority 0"
    # The one setting that peers can read, nobody needs, and no restart inherits.
    echo "pidfile $RUN/role+$last_role"
  } >"$CONFIG.new" && mv "$CONFIG.new" "$CONFIG" && write_users on >"$RUN/users.acl"
}

is_parked() {
  has "$1" "master_port:1$CR"
}

tick() {
  if has_both_ports; then switch_port; fi
  info=$(cli INFO replication)
  note_promotion
  if is_parked "$info"; then
    pause=1
    find_role
  elif has "$info" role:master; then
    step_down_if_replaced
  elif has "$info" master_link_status:up && ! has "$info" slave_priority:100 && follows_one_of_ours "$info"; then
    # A handover that was cut off may have left this replica preferred over fresher ones.
    if files_are_whole localhost && { has "$info" slave_priority:0 || ! is_held_by_an_apply; }; then
      cli CONFIG SET replica-priority 100 >/dev/null
    fi
  fi
  if [ -e "$UNSEEN" ] && is_seen; then rm -f "$UNSEEN"; fi
}

# Once the sentinels have let go of the other port, and before they watch this one.
switch_port() {
  if [ "$(setting_at localhost tls-replication)" != "$uses_tls" ]; then
    pause=1
    a_sentinel_watches_the_other_port && return
    is_ok CONFIG SET tls-replication "$uses_tls" || return 0
    log "reaching the other members on port $DATA_PORT"
  fi
  info=$(cli INFO replication)
  has "$info" "master_port:$OTHER_PORT$CR" || return 0
  pause=1 upstream=$(field master_host "$info")
  # Nobody promotes this member while its primary serves.
  if is_ours "$upstream" && leads "$upstream"; then cli REPLICAOF "$upstream" "$DATA_PORT" >/dev/null; fi
}

# The sentinels learn of a replica from its primary, and may look it up at its old address for a while.
is_seen() {
  has "$info" role:master && return
  has "$info" master_link_status:up && follows_one_of_ours "$info" || return 1
  pause=1
  hearing=$(count_sentinels_hearing localhost)
  are_most_sentinels "$hearing" && return
  watching=$(tally_of_sentinels)
  watching=${watching%% *}
  [ "$hearing" -ge "${watching:-0}" ]
}

# count_sentinels_hearing HOST. What they have just heard at a name may have been an earlier server.
count_sentinels_hearing() {
  run_id=$(field run_id "$(at "$1" INFO server)")
  replicas_that_sentinels_hear runid | grep -cxF "${run_id:-silent}"
}

# Whoever promoted this member may have been cut off before it had the file rewritten.
note_promotion() {
  if ! has "$info" role:master; then
    led=no ticks_replaced=0
  elif [ "$led" = no ]; then
    if ! grep -q '^replicaof ' "$CONFIG" || is_ok CONFIG REWRITE; then led=yes; fi
  fi
}

# The sentinels of a workload that we are taking over must never promote one of ours.
follows_one_of_ours() {
  has "$1" ".${REDISKUBE_HOST#*.}$CR${NL}master_port:"
}

# The clients go first and in the same turn, or they would be told READONLY or UNBLOCKED.
follow() {
  log "following $1"
  if has_both_ports; then cli CONFIG SET tls-replication "$uses_tls" >/dev/null; fi
  cli >/dev/null <<EOF
MULTI
CLIENT KILL TYPE normal
REPLICAOF $1 $DATA_PORT
CONFIG REWRITE
EXEC
ACL SETUSER $PROXY_USER on
CLIENT UNPAUSE
EOF
}

# A pause also holds up the sentinels' own commands, so they cannot demote a paused primary.
step_down_if_replaced() {
  if ! is_replaced; then
    ticks_replaced=0
  elif [ $((ticks_replaced += 1)) -ge 2 ]; then
    follow "$named"
  fi
}

# This is also how a member looks that has just been promoted, until the sentinels have all heard.
is_replaced() {
  [ -n "${REDISKUBE_MASTER_NAME-}" ] && has "$info" connected_slaves:0 || return 1
  ask_sentinels
  [ "$is_agreed" = yes ] && [ "$named" != "$REDISKUBE_HOST" ] && ! is_failing_over &&
    is_ours "$named" && leads "$named"
}

find_role() {
  ask_sentinels
  primaries='' claims='' parked='' silent='' all_answer=yes heir='' best_offset=-1
  for host in $(hosts_of 0); do
    theirs=$(printf 'ACL WHOAMI\nINFO\nCONFIG GET pidfile\n' | at "$host")
    if ! has_logged_in "$theirs" || ! has "$theirs" "${NL}loading:0"; then
      all_answer=no silent="$silent $host"
    elif has "$theirs" role:master; then
      primaries="$primaries $host"
    elif is_parked "$theirs"; then
      claims="$claims $host+$(claim_in "$theirs")" parked="$parked $host "
    elif was_in_sync_until_we_stopped "$theirs" "$last_beat"; then
      offset=$(field slave_repl_offset "$theirs")
      if [ "${offset:-0}" -gt "$best_offset" ]; then heir=$host best_offset=${offset:-0}; fi
    elif has "$theirs" keys=; then
      claims="$claims $host+1+$(field master_host "$theirs")"
    fi
  done
  if [ -n "$primaries" ]; then
    ticks_without_primary=0
    follow_primary
  elif awaits_handover; then
    # Only the old members know our replication user, so a reused address feeds us nothing.
    [ -z "$last_upstream" ] || printf 'REPLICAOF %s\nCONFIG REWRITE\n' "$last_upstream" | cli >/dev/null
  else
    [ $((ticks_without_primary += 1)) != 1 ] || no_primary_since=$(date +%s)
    if [ -n "$heir" ]; then yield_to_heir; else choose_primary; fi
  fi
}

# A parked member's last role. One that followed and has no keys may never have got the data.
claim_in() {
  claim=$(printf '%s\n' "$1" | sed -n 's/.*role+\([0-9]*+.*\)/\1/p')
  case $claim in
  0+*) if has "$1" keys=; then echo 1+-; else echo 0+-; fi ;;
  *+-) echo "$claim" ;;
  *) if has "$1" keys=; then echo "$claim"; else echo 0+-; fi ;;
  esac
}

# Following drops our data, and a few sentinels may name the primary of a partition's small side.
follow_primary() {
  chosen=${named:-${primaries# }}
  has "$primaries " " $chosen " && ! has "$chosen" ' ' || return 0
  if [ "$is_agreed" = yes ] || [ "$all_answer" = yes ] || has "$claims " " $REDISKUBE_HOST+0+- "; then
    follow "$chosen"
  fi
}

# A replica that kept running may have writes that no volume has. While a member is silent, only
# the sentinels' own vote may choose among the others.
yield_to_heir() {
  [ "$all_answer" = yes ] || return 0
  if [ "$is_agreed $named" = "yes $REDISKUBE_HOST" ] && [ "$ticks_without_primary" -lt 15 ]; then
    # The sentinels would take half a minute to give up on a primary that answers.
    [ $((ticks_without_primary % 3)) != 1 ] || start_failover
  elif has "$last_role" +- && [ "$ticks_without_primary" -ge 5 ]; then
    make_primary "$heir"
  fi
}

choose_primary() {
  winner=$(latest_claimant)
  if [ "$winner" != "$REDISKUBE_HOST" ]; then
    # Only parked members look for a role, so one that is not must be told.
    if [ -n "$winner" ] && [ "$all_answer" = yes ] && ! has "$parked" " $winner "; then make_primary "$winner"; fi
  elif [ "$all_answer" = yes ]; then
    make_primary "$winner"
  elif [ "$is_agreed $named" = "yes $REDISKUBE_HOST" ] && [ "$last_role" != 0+- ] && has "$last_role" +-; then
    # Most sentinels have kept running and vouch for us, so we only take our own role again.
    if [ "$may_lead_unasked" = yes ] && silent_members_are_down; then make_primary "$winner"; fi
  fi
}

silent_members_are_down() {
  [ $(($(date +%s) - no_primary_since)) -ge "$ELECTION_SECONDS" ] || return 1
  heard=$(replicas_that_sentinels_hear)
  for host in $silent; do
    if has "$NL$heard$NL" "$NL$host$NL"; then return 1; fi
  done
}

# replicas_that_sentinels_hear [FIELD]: their names, or another field. A sentinel promotes only a replica
# that has answered it in the last five seconds.
replicas_that_sentinels_hear() {
  for told in $(hosts_of sentinel); do
    ask "$told" "$SENTINEL_PORT" SENTINEL REPLICAS "$REDISKUBE_MASTER_NAME" |
      awk -v field="${1-ip}" 'key == field { it = $0 } key == "last-ok-ping-reply" && $0 <= 5000 { print it } { key = $0 }' &
  done | cat
}

# The member that took its role last, among those whose primary is not here with its data.
latest_claimant() {
  for claim in $claims; do
    host=${claim%%+*} followed=${claim##*+} since=${claim#*+}
    since=${since%%+*}
    if printf '%s\n' "$claims" | grep -qE " $followed\+[1-9][0-9]*\+-( |\$)"; then continue; fi
    is_home=0
    if grep -q " primary $host\$" "$MEMBERS"; then is_home=1; fi
    echo "$since $is_home $host"
  done | sort -k1,1n -k2,2n -k3,3 | sed -n '$s/.* //p'
}

is_failing_over() {
  has "$(tell_sentinels MASTER)" failover_in_progress
}

# The sentinels look for the primary afresh, so that none of them fails over from an earlier one.
make_primary() {
  is_failing_over && return
  log "promoting $1"
  tell_sentinels REMOVE >/dev/null
  printf 'CONFIG SET replica-priority 100\nREPLICAOF NO ONE\nCONFIG REWRITE\n' | at "$1" >/dev/null
}

# The sentinel asks no other, and its new epoch overrules them all: so most must name this member.
# Fails only when no failover can have begun. A sentinel that gives no answer may have begun one.
start_failover() {
  is_failing_over && return
  for sentinel in $(hosts_of sentinel); do
    has "$(ask "$sentinel" "$SENTINEL_PORT" SENTINEL GET-MASTER-ADDR-BY-NAME "$REDISKUBE_MASTER_NAME")" \
      "$REDISKUBE_HOST$NL" || continue
    case $(ask "$sentinel" "$SENTINEL_PORT" SENTINEL FAILOVER "$REDISKUBE_MASTER_NAME") in
    OK | INPROG* | '') return 0 ;;
    esac
  done
  return 1
}

is_ready() {
  info=$(
    cli <<EOF
INFO persistence
INFO replication
ACL GETUSER $PROXY_USER
EOF
  )
  note_persistence "$info"
  if has "$info" "${NL}off$NL"; then show_to_proxies; fi
  has "$info" "${NL}loading:0" || return 1
  has "$info" role:master && return
  # With no sentinels, the Service must lead to the primary alone.
  [ -n "${REDISKUBE_MASTER_NAME-}" ] && has "$info" master_link_status:up &&
    ! has "$info" slave_priority:0 && [ ! -e "$UNSEEN" ]
}

# A handover that was cut off may have left this member hidden.
show_to_proxies() {
  [ -e "$STOPPING" ] || is_held_by_an_apply || cli ACL SETUSER "$PROXY_USER" on >/dev/null
}

# A bare SENTINEL FAILOVER would leave this server taking writes for ten seconds more.
hand_over() {
  if ! leads localhost || [ -z "$(hosts_of sentinel)" ]; then return 0; fi
  within "$NAME_CACHE_SECONDS" is_worth_trying
  within 15 try_handing_over || true
}

# Writes go on while the sentinels have yet to reach a replica.
is_worth_trying() {
  dead=
  leads localhost || return 0
  dead=$(dead_replicas)
  heirs=$(live_replicas | cut -d ' ' -f 1)
  for heir in $heirs; do
    [ "$(count_sentinels_hearing "$heir")" = 0 ] || return 0
  done
  [ -z "$heirs" ]
}

try_handing_over() {
  dead=
  leads localhost && [ -n "$(live_replicas)" ] || return 0
  ask_sentinels
  [ "$is_agreed" = yes ] || return 1
  [ "$named" = "$REDISKUBE_HOST" ] || return 0
  dead=$(dead_replicas)
  [ -n "$(live_replicas)" ] || return 0
  cli CLIENT PAUSE "$PAUSE_MS" WRITE >/dev/null
  paused_at=$(field master_repl_offset "$(cli INFO replication)")
  if within 3 replicas_have_it_all && start_failover; then
    proxies=$(hosts_of proxy)
    [ -z "$proxies" ] || cli ACL SETUSER "$PROXY_USER" off >/dev/null
    # If that takes too long the pause stays, and the server stops before it ends.
    within 15 has_successor || return 0
    [ -z "$proxies" ] || turn_clients_away
    follow "$named"
    return 0
  fi
  cli CLIENT UNPAUSE >/dev/null
  sleep 1
  return 1
}

# Even a paused replica answers READONLY, so this stays a paused primary until no proxy leads to it.
turn_clients_away() {
  for _ in 1 2 3 4 5 6 7 8; do
    cli CLIENT KILL TYPE normal >/dev/null
    sleep 0.25
  done
}

# A line for each that is online and not among the dead: its name, its offset and its lag.
live_replicas() {
  cli INFO replication |
    sed -n 's/^slave[0-9]*:ip=\([^,]*\),.*state=online,offset=\([0-9]*\),lag=\([0-9]*\).*/\1 \2 \3/p' |
    while read -r host offset lag; do has "$NL$dead$NL" "$NL$host$NL" || echo "$host $offset $lag"; done
}

# A replica whose node has lost power stays "online" for a minute. It cannot be promoted.
dead_replicas() {
  quiet=$(live_replicas | awk '$3 > 2 { print $1 }')
  [ -n "$quiet" ] || return 0
  heard=$(replicas_that_sentinels_hear)
  for host in $quiet; do has "$NL$heard$NL" "$NL$host$NL" || echo "$host"; done
}

replicas_have_it_all() {
  live_replicas | awk -v wanted="$paused_at" '$2 < wanted + 0 { lacks = 1 } END { exit lacks || !NR }'
}

has_successor() {
  ask_sentinels
  [ -n "$named" ] && [ "$named" != "$REDISKUBE_HOST" ]
}
