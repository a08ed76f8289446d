# shellcheck shell=sh disable=SC2030,SC2031,SC2034
# What the scripts of every mode share. They may use only what both the Debian and the Alpine
# images of Redis and Valkey contain. Probes and ticks run for ever, so while all is well they start
# one CLI and do the rest with the shell's own means.

RUN=/rediskube/run
SECRETS=/rediskube/secrets
# One line for each member: its name, its group, its home role and its DNS name.
MEMBERS=/rediskube/scripts/members
# Its time is when this member was last known to be running.
HEARTBEAT=/data/.heartbeat
# Its time is when the watcher was last known to be at work.
PULSE=$RUN/pulse
# There once the member has been told to stop.
STOPPING=$RUN/stopping
TLS=/rediskube/tls
# The CAs that the server trusts, and the certificate and key that it shows. tls.sh keeps both.
TRUSTED=$RUN/ca.crt
IDENTITY=$RUN/identity.pem
TICK_SECONDS=3
BUS_PORT=16379
# A data member's ports. One is empty, except while TLS is being turned on or off.
PLAINTEXT_PORT=${REDISKUBE_PLAINTEXT_PORT-} TLS_PORT=${REDISKUBE_TLS_PORT-}
if [ -z "$PLAINTEXT_PORT$TLS_PORT" ]; then
  if [ -d "$TLS" ]; then TLS_PORT=6379; else PLAINTEXT_PORT=6379; fi
fi
SENTINEL_OFFSET=20000
ADMIN=rediskube-admin
# The user as which the scripts of other pods log in. Each mode's script sets PEER_RULES.
PEER=rediskube-peer
SERVER=redis-server CLI=redis-cli
if command -v valkey-server >/dev/null; then SERVER=valkey-server CLI=valkey-cli; fi
CR=$(printf '\r')
NL='
'

# A data member's; a sentinel has its own.
PORT_OFFSET=0
USERS=$SECRETS/users.acl
CONFIG=$RUN/redis.conf
SERVER_FLAG=

log() {
  echo "rediskube: $*"
}

has_both_ports() {
  [ -n "$PLAINTEXT_PORT" ] && [ -n "$TLS_PORT" ]
}

# Sets uses_tls, and the ports on which the members reach each other. During a switch, some
# members may still be as used_tls says.
choose_ports() {
  uses_tls=no used_tls=''
  [ -n "$PLAINTEXT_PORT" ] || uses_tls=yes
  if has_both_ports; then read -r uses_tls used_tls </rediskube/scripts/peers-use-tls; fi
  DATA_PORT=$PLAINTEXT_PORT OTHER_PORT=$TLS_PORT
  [ "$uses_tls" = no ] || DATA_PORT=$TLS_PORT OTHER_PORT=$PLAINTEXT_PORT
  SENTINEL_PORT=$((DATA_PORT + SENTINEL_OFFSET)) PORT=$((DATA_PORT + PORT_OFFSET))
}

choose_ports

# ask HOST PORT COMMAND...: the reply, or nothing. With no command, they are read from stdin.
# The password goes by the environment, not as an argument.
ask() {
  ask_host=$1 ask_port=$2
  shift 2
  if [ "$ask_host" = localhost ] || [ "$ask_host" = "$REDISKUBE_HOST" ]; then
    ask_host=localhost ask_user=$ADMIN
    read -r ask_password <"$SECRETS/admin-password"
  else
    true >"$PULSE"
    case $ask_host in *:*) ;; *[!0-9.]*) ask_host=$(addresses_of "$ask_host") ;; esac
    [ -n "$ask_host" ] || return 1
    ask_host=${ask_host%%"$NL"*} ask_user=$PEER
    ask_password=$(password_at "$ask_host")
  fi
  if [ "$uses_tls" = yes ] && [ -e "$IDENTITY" ]; then
    set -- --tls --cacert "$TRUSTED" --cert "$IDENTITY" --key "$IDENTITY" "$@"
  elif [ "$uses_tls" = yes ]; then
    # The server was started by the scripts of an earlier release.
    set -- --tls --cacert "$TRUSTED" --cert "$TLS/tls.crt" --key "$TLS/tls.key" "$@"
  fi
  REDISCLI_AUTH=$ask_password timeout 3 "$CLI" -h "$ask_host" -p "$ask_port" --user "$ask_user" "$@" 2>/dev/null
}

# password_at ADDRESS. Addresses are reused, so a name may lead to anyone. What they are sent opens
# only a member at that very address, and the admin's password never leaves the pod.
password_at() {
  read -r password_secret <"$SECRETS/admin-password"
  password_digest=$(printf '%s %s' "$1" "$password_secret" | sha256sum)
  echo "${password_digest%% *}"
}

# A user as ACL SETUSER and the ACL file take it. It has no command for keys, so its key pattern is
# free to show an apply which list of members this pod has.
peer_user() {
  read_members_revision
  echo "$PEER reset resetchannels on >$(password_at "$POD_IP") ~$members_revision $PEER_RULES"
}

read_members_revision() {
  members_revision=none
  [ ! -e "$MEMBERS-revision" ] || read -r members_revision <"$MEMBERS-revision"
}

# at HOST COMMAND...: asks a data member.
at() {
  at_host=$1
  shift
  ask "$at_host" "$DATA_PORT" "$@"
}

cli() {
  ask localhost "$PORT" "$@"
}

is_ok() {
  [ "$(cli "$@")" = OK ]
}

# is_ours HOST [PORT]. A server of another cluster may answer too, as its default user.
is_ours() {
  has_logged_in "$(ask "$1" "${2-$DATA_PORT}" ACL WHOAMI)"
}

# has_logged_in REPLIES: of which the first is to ACL WHOAMI.
has_logged_in() {
  case $1$NL in "$ADMIN$NL"* | "$PEER$NL"*) return 0 ;; esac
  return 1
}

write_listener() {
  if [ -n "$PLAINTEXT_PORT" ]; then echo "port $((PLAINTEXT_PORT + PORT_OFFSET))"; else echo "port 0"; fi
  [ -n "$TLS_PORT" ] || return 0
  cat <<EOF
tls-port $((TLS_PORT + PORT_OFFSET))
tls-cert-file $IDENTITY
tls-key-file $IDENTITY
tls-ca-cert-file $TRUSTED
tls-auth-clients $REDISKUBE_CLIENT_CERTIFICATES
tls-replication $uses_tls
EOF
}

# setting_at HOST NAME: its value, or nothing. It is asked often while both ports are open, and a
# handshake costs more than all the rest. So it goes without one where the members do too.
setting_at() (
  if [ "$1" = localhost ] || [ -n "$used_tls" ]; then uses_tls=no DATA_PORT=$PLAINTEXT_PORT; fi
  setting_reply=$(printf 'ACL WHOAMI\nCONFIG GET %s\n' "$2" | at "$1")
  has_logged_in "$setting_reply" && has "$setting_reply" "$NL$2$NL" && echo "${setting_reply##*"$NL"}"
)

# field NAME TEXT: one value from the text of INFO.
field() {
  find_line "$1:*" "$2" || return 0
  found_line=${found_line#*:}
  echo "${found_line%"$CR"}"
}

# find_line PATTERN TEXT: sets found_line to the first line that matches. Cutting with ${TEXT#*PART}
# takes quadratic time, which is seconds for the table of a large cluster.
find_line() {
  set -f
  IFS=$NL
  # shellcheck disable=SC2086,SC2254 # the text is to be split, and the pattern to match
  for found_line in $2 ''; do
    case $found_line in $1) break ;; esac
  done
  unset IFS
  set +f
  [ -n "$found_line" ]
}

# has TEXT PART
has() {
  case $1 in *"$2"*) return 0 ;; esac
  return 1
}

addresses_of() {
  timeout 3 getent ahosts "$1" | cut -d ' ' -f 1 | sort -u
}

# hosts_of GROUP: the DNS names of a shard's members, or of the sentinels.
hosts_of() {
  sed -n "s/^[^ ]* $1 [^ ]* //p" "$MEMBERS"
}

# The other members of this pod's group.
siblings() {
  hosts_of "$REDISKUBE_SHARD" | grep -vxF "$REDISKUBE_HOST"
}

is_home_primary() {
  while read -r name _ role _; do
    if [ "$name $role" = "$REDISKUBE_MEMBER primary" ]; then return 0; fi
  done <"$MEMBERS"
  return 1
}

# within SECONDS COMMAND...: repeats the command until it succeeds.
within() {
  # The deadline is kept among the arguments, since calls nest and sh has no local variables.
  set -- "$(($(date +%s) + $1))" "$@"
  until all_but_two "$@"; do
    [ "$(date +%s)" -lt "$1" ] || return 1
    sleep 0.2
  done
}

all_but_two() {
  shift 2
  "$@"
}

# seconds_since FILE: since it was last written, which for a missing file is long ago.
seconds_since() {
  echo $(($(date +%s) - $(date -r "$1" +%s 2>/dev/null || echo 0)))
}

leads() {
  has "$(at "$1" INFO replication)" role:master
}

# An apply holds a connection of this name, so the hold ends with it however it ends.
is_held_by_an_apply() {
  cli CLIENT LIST TYPE normal | grep -q ' name=rediskube-apply '
}

tell_sentinels() {
  for told in $(hosts_of sentinel); do
    ask "$told" "$SENTINEL_PORT" SENTINEL "$1" "$REDISKUBE_MASTER_NAME" &
  done | cat
}

# Such a sentinel would put a replica back on that port, whichever protocol the replica speaks.
a_sentinel_watches_the_other_port() {
  has "$NL$(tell_sentinels GET-MASTER-ADDR-BY-NAME)$NL" "$NL$OTHER_PORT$NL"
}

# How many sentinels give which DNS name for the primary, as "COUNT NAME", for the most given.
tally_of_sentinels() {
  tell_sentinels GET-MASTER-ADDR-BY-NAME | grep -xF "$(hosts_of 0)" | sort | uniq -c | sort -rn | sed -n '1s/^ *//p'
}

# Sets named, and is_agreed to whether more than half of all sentinels name it.
ask_sentinels() {
  tally=$(tally_of_sentinels)
  named=${tally#* } is_agreed=no
  if [ -n "$tally" ] && are_most_sentinels "${tally%% *}"; then is_agreed=yes; fi
}

# are_most_sentinels COUNT
are_most_sentinels() {
  [ $((2 * $1)) -gt "$(hosts_of sentinel | wc -l)" ]
}
