# shellcheck shell=sh disable=SC2034,SC2154
# How a sentinel looks after itself. It keeps nothing across restarts: it starts with no primary,
# and watches the one that its peers name or, with no peer to ask, the only one there is.

PORT_OFFSET=$SENTINEL_OFFSET PORT=$SENTINEL_PORT
USERS=$SECRETS/sentinel.acl
SERVER_FLAG=--sentinel
PEER_RULES='+acl|whoami +sentinel|get-master-addr-by-name +sentinel|master +sentinel|replicas +sentinel|remove +sentinel|failover'
TURN_SECONDS=5
# Lines of a name and a value.
SETTINGS=/rediskube/scripts/sentinel-settings
# The pod's /etc/hosts. A pod of release 0.1.0 has the kubelet's instead.
HOSTS=/data/hosts
TICKS_BETWEEN_LOOKUPS=10
ticks_in_doubt=0
ticks=0

# A sentinel looks names up all the time, on its main thread, and after a stall of two seconds it fails
# nothing over for 30. So it finds them in a file. A name with no answer keeps its last address, until
# another member has that.
look_up_members() {
  [ -e "$HOSTS" ] || return 0
  known=$(cat "$HOSTS")
  current=$(
    while read -r _ group _ host; do
      [ "$group" = proxy ] || hosts_line "$host" &
    done <"$MEMBERS" | sort | awk '$1 == "found" { taken[$2] = 1 } $1 == "found" || !taken[$2] { print $2, $3 }'
  )
  # It is never cut short, since it is being read.
  printf "%-${#known}s\n" "$(printf '%s\n' "$known" | grep ' localhost$')$NL$current$NL" 1<>"$HOSTS"
}

hosts_line() {
  # With the last dot, the name is not found in the file.
  if address=$(timeout 3 getent ahosts "$1."); then
    echo "found ${address%% *} $1"
  elif address=$(printf '%s\n' "$known" | grep -F " $1"); then
    echo "kept $address"
  fi
}

before_start() {
  look_up_members
  find_primary
  write_config >"$CONFIG"
}

# The password goes in the file because early releases of Redis 6.2 log and publish every SENTINEL SET.
write_config() {
  { cat "$USERS" && echo "user $(peer_user)"; } >"$RUN/users.acl"
  read -r password <"$SECRETS/admin-password"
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
sentinel sentinel-pass $password
EOF
  [ -n "$primary" ] || return 0
  cat <<EOF
sentinel monitor $REDISKUBE_MASTER_NAME $primary $DATA_PORT $(sed -n 's/^quorum //p' "$SETTINGS")
sentinel config-epoch $REDISKUBE_MASTER_NAME $epoch
sentinel auth-user $REDISKUBE_MASTER_NAME $ADMIN
sentinel auth-pass $REDISKUBE_MASTER_NAME $password
EOF
  sed -n "/^quorum /!s/^\([^ ]*\) /sentinel \1 $REDISKUBE_MASTER_NAME /p" "$SETTINGS"
}

start_again() {
  start_again_with write_config "$1"
}

# start_again_with COMMAND REASON: the command prints the config.
start_again_with() {
  log "starting again $2"
  "$1" >"$CONFIG.new" && mv "$CONFIG.new" "$CONFIG.next" && kill -TERM "$(cat "$RUN/started")"
}

# The sentinel keeps its primary, epochs, replicas and peers in this file, but not what they reported.
own_config() {
  cat "$CONFIG"
}

tick() {
  reply=$(
    cli <<EOF
SENTINEL MASTER $REDISKUBE_MASTER_NAME
SENTINEL REPLICAS $REDISKUBE_MASTER_NAME
PING
SENTINEL SENTINELS $REDISKUBE_MASTER_NAME
EOF
  )
  watched=${reply%%"${NL}PONG"*}
  case $((ticks = (ticks + 1) % TICKS_BETWEEN_LOOKUPS))$NL$reply in
  0"$NL"* | *disconnected* | *s_down* | *'No such master'*) look_up_members ;;
  esac
  read -r mounted_password <"$SECRETS/admin-password"
  if [ "$mounted_password" != "$password" ]; then
    primary=
    start_again "with new logins"
  elif has_both_ports && ! speaks_the_chosen_protocol && ! has "$watched" failover_in_progress; then
    primary='' pause=1
    start_again "to reach the members on port $DATA_PORT"
  elif has "$watched" 'No such master'; then
    pause=1
    find_primary
    [ -z "$primary" ] || start_again "to watch $primary"
  elif ! has "$watched" s_down || has "$watched" failover_in_progress; then
    ticks_in_doubt=0
  elif remembers_a_stray_replica && is_cut_off; then
    start_again_with own_config "to forget the roles of members that it cannot reach"
  elif ! has_stale_address; then
    ticks_in_doubt=0
  elif [ $((ticks_in_doubt += 1)) -ge 3 ]; then
    ticks_in_doubt=0
    find_primary
    start_again "to look up the members' addresses"
  fi
}

speaks_the_chosen_protocol() {
  if grep -qx 'tls-replication yes' "$CONFIG"; then [ "$uses_tls" = yes ]; else [ "$uses_tls" = no ]; fi
}

# A sentinel has one protocol, and would take a member that has the other for down or astray.
others_use_our_port() {
  for host in $(hosts_of 0); do
    case $(setting_at "$host" tls-replication) in '' | "$uses_tls") ;; *) return 1 ;; esac
  done
  ! a_sentinel_watches_the_other_port
}

find_primary() {
  primary=
  if has_both_ports && ! others_use_our_port; then return; fi
  ask_sentinels
  primary=$named
  [ -n "$primary" ] || primary=$(list_primaries)
  # Some versions refuse to start with a name that does not resolve.
  if [ -z "$primary" ] || has "$primary" "$NL" || [ -z "$(addresses_of "$primary")" ]; then primary=; fi
  [ -z "$primary" ] || choose_epoch
}

# Of two primaries, that of the higher epoch wins. When the sentinels within reach have forgotten theirs,
# one that is cut off may still name an earlier primary. The time is higher than any epoch that it can have.
choose_epoch() {
  epoch=$(date +%s)
  epochs=$(for peer in $(hosts_of sentinel); do epoch_at "$peer" & done | cat)
  [ -z "$named$epochs" ] || epoch=$(printf '0\n%s\n' "$epochs" | sort -n | tail -n 1)
}

# epoch_at SENTINEL: the epoch in which it has our primary, 0 if it has another, or nothing.
epoch_at() {
  theirs=$(printf 'ACL WHOAMI\nSENTINEL MASTER %s\n' "$REDISKUBE_MASTER_NAME" | ask "$1" "$SENTINEL_PORT")
  has_logged_in "$theirs" && has "$theirs" config-epoch || return 0
  # In a failover it has the epoch of the next primary already.
  if has "$theirs" "${NL}ip$NL$primary$NL" && ! has "$theirs" failover_in_progress; then
    printf '%s\n' "$theirs" | sed -n '/^config-epoch$/{n;p;q;}'
  else
    echo 0
  fi
}

# None on the small side of a partition, since a silent member may lead the other.
list_primaries() {
  found='' all_answer=yes
  for host in $(hosts_of 0); do
    theirs=$(printf 'ACL WHOAMI\nINFO replication\n' | at "$host")
    if ! has_logged_in "$theirs"; then
      all_answer=no
    elif has "$theirs" role:master; then
      found=$found$host$NL
    fi
  done
  if [ "$all_answer" = yes ] || most_sentinels_answer; then printf %s "$found"; fi
}

most_sentinels_answer() {
  answering=0
  for peer in $(hosts_of sentinel); do
    if [ "$peer" = "$REDISKUBE_HOST" ] || is_ours "$peer" "$SENTINEL_PORT"; then answering=$((answering + 1)); fi
  done
  are_most_sentinels "$answering"
}

# Whether a replica that is down last reported that it leads, or follows another than our primary.
# A sentinel corrects such a replica only after a wait in which it would hear of a later failover. But
# that wait runs from the old report, so after a partition it would demote the other side's primary at
# once. It holds back until the replica has been down for eight seconds, which is time for a tick.
remembers_a_stray_replica() {
  printf '%s\n' "$watched" | awk '
    key == "ip" && ++servers == 1 { primary = $0 }
    key == "flags" { is_down = servers > 1 && /s_down/ }
    is_down && key == "role-reported" && $0 == "master" { found = 1 }
    is_down && key == "master-host" && $0 != "?" && $0 != primary { found = 1 }
    { key = $0 }
    END { exit !found }'
}

is_cut_off() {
  has "$(cli SENTINEL CKQUORUM "$REDISKUBE_MASTER_NAME")" NOQUORUM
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

# A sentinel has no CONFIG SET, and nothing to lose. They take turns, so that a majority stays. The
# turns go by the clock, since each node sees a new Secret at a time of its own.
reload_certificate() {
  round=0 turn=0
  for peer in $(hosts_of sentinel); do
    [ "$peer" != "$REDISKUBE_HOST" ] || turn=$round
    round=$((round + TURN_SECONDS))
  done
  sleep $(((turn + round - $(date +%s) % round) % round))
  find_primary
  start_again "with other certificates"
}

is_ready() {
  has "$(cli SENTINEL GET-MASTER-ADDR-BY-NAME "$REDISKUBE_MASTER_NAME")" "$DATA_PORT"
}

hand_over() {
  :
}
