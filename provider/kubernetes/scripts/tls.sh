# shellcheck shell=sh disable=SC2030,SC2031,SC2034
# How a server takes up a new certificate. Each node sees the Secret change at a time of its own, so
# a new CA takes three steps:
#
# 1. Trust it beside the retired one, and go on showing the old certificate.
# 2. Show the new certificate once every member accepts it.
# 3. Stop trusting the retired CA once every member shows a certificate of the new one.
#
# All that is remembered is in files, which outlast the watcher and the container.

# During a takeover, the CA of the old members.
OLD_CA=/rediskube/scripts/old-ca.crt
# These two have a certificate on each line: those that are mounted, and those that were.
AUTHORITIES=$RUN/authorities
RETIRED=$RUN/retired-authorities
# Its time is when the mounted CAs last changed.
CA_CHANGED=$RUN/ca-changed
NEXT_IDENTITY=$RUN/next-identity.pem
# What the server has read of TRUSTED and IDENTITY.
LOADED=$RUN/loaded.pem
# How long step 2 waits for a member that is silent, and for one that accepts only the old certificate.
SILENT_MEMBER_SECONDS=300
LATE_MEMBER_SECONDS=3600
# Step 3 comes between these two after step 2. Clients that mount a Secret see it late too.
RETIRE_SOONEST_SECONDS=120
RETIRE_LATEST_SECONDS=600

prepare_certificate() {
  loaded_certificate=
  [ -d "$TLS" ] || return 0
  note_authorities && write_trusted && stage_identity || return
  # Later the old certificate may be why the container has restarted.
  if [ ! -e "$IDENTITY" ] || [ "$(seconds_since "$CA_CHANGED")" -ge "$SILENT_MEMBER_SECONDS" ]; then
    cmp -s "$NEXT_IDENTITY" "$IDENTITY" || mv "$NEXT_IDENTITY" "$IDENTITY" || return
  fi
  cat "$TRUSTED" "$IDENTITY" >"$LOADED"
}

catch_up_with_certificate() {
  [ -d "$TLS" ] || return 0
  read_certificate
  [ "$certificate" != "$loaded_certificate" ] || return 0
  loaded_certificate=
  note_authorities && write_trusted && stage_identity && load_certificates || return 0
  if ! cmp -s "$NEXT_IDENTITY" "$IDENTITY"; then
    may_show_next_identity && mv "$NEXT_IDENTITY" "$IDENTITY" && load_certificates &&
      log "took up the renewed certificate"
  elif [ -s "$RETIRED" ]; then
    may_drop_retired && true >"$RETIRED" && write_trusted && load_certificates &&
      log "no longer trusts the retired CA"
  else
    loaded_certificate=$certificate
  fi
}

read_certificate() {
  certificate=
  for file in "$TLS/tls.crt" "$TLS/tls.key" "$TLS/ca.crt" "$OLD_CA"; do
    [ -e "$file" ] || continue
    while read -r line; do certificate=$certificate$line; done <"$file"
  done
}

# pem FILE...: those that exist, less any byte order mark and carriage return.
pem() {
  for file; do
    [ ! -e "$file" ] || { tr -d '\357\273\277\r' <"$file" && echo; }
  done
}

note_authorities() {
  pem "$TLS/ca.crt" "$OLD_CA" |
    awk '/^-----BEGIN/ { block = "" } { block = block $0 "|" } /^-----END/ { print block }' |
    sort -u >"$AUTHORITIES.new"
  if [ ! -s "$AUTHORITIES.new" ]; then
    log "the TLS Secret has no certificate in ca.crt"
    return 1
  fi
  touch "$RETIRED"
  if [ -e "$AUTHORITIES" ] && ! cmp -s "$AUTHORITIES" "$AUTHORITIES.new"; then
    sort -u "$AUTHORITIES" "$RETIRED" | grep -vxFf "$AUTHORITIES.new" >"$RETIRED.new"
    mv "$RETIRED.new" "$RETIRED" && touch "$CA_CHANGED" || return
  fi
  mv "$AUTHORITIES.new" "$AUTHORITIES"
}

write_trusted() {
  sort -u "$AUTHORITIES" "$RETIRED" | tr '|' '\n' >"$TRUSTED.new" && mv "$TRUSTED.new" "$TRUSTED"
}

# In one file, so that nobody reads the certificate of one with the key of another.
stage_identity() {
  pem "$TLS/tls.crt" "$TLS/tls.key" >"$NEXT_IDENTITY"
}

load_certificates() {
  cat "$TRUSTED" "$IDENTITY" | cmp -s - "$LOADED" && return
  reload_certificate && cat "$TRUSTED" "$IDENTITY" >"$LOADED"
}

# Every server of the cluster but ours, as HOST:PORT.
other_servers() {
  while read -r _ group _ host; do
    [ "$host" != "$REDISKUBE_HOST" ] || continue
    case $group in
    sentinel) echo "$host:$SENTINEL_PORT" ;;
    [0-9]*) echo "$host:$DATA_PORT" ;;
    esac
  done <"$MEMBERS"
}

# connects_with TRUSTED IDENTITY HOST:PORT
connects_with() (
  TRUSTED=$1 IDENTITY=$2 uses_tls=yes
  is_ours "${3%:*}" "$((${3##*:} - DATA_PORT + TLS_PORT))"
)

may_show_next_identity() {
  # This also finds a key that does not go with its certificate.
  connects_with "$TRUSTED" "$NEXT_IDENTITY" "localhost:$PORT" || return 1
  waited=$(seconds_since "$CA_CHANGED")
  [ "$waited" -lt "$LATE_MEMBER_SECONDS" ] || return 0
  for other in $(other_servers); do
    connects_with "$TRUSTED" "$NEXT_IDENTITY" "$other" && continue
    [ "$waited" -ge "$SILENT_MEMBER_SECONDS" ] && ! connects_with "$TRUSTED" "$IDENTITY" "$other" || return 1
  done
}

may_drop_retired() {
  waited=$(seconds_since "$IDENTITY")
  [ "$waited" -ge "$RETIRE_SOONEST_SECONDS" ] || return 1
  tr '|' '\n' <"$AUTHORITIES" >"$AUTHORITIES.pem"
  connects_with "$AUTHORITIES.pem" "$IDENTITY" "localhost:$PORT" || return 1
  # Our certificate may be of a CA that stays, and so older than the change.
  if [ "$waited" -ge "$RETIRE_LATEST_SECONDS" ] && [ "$(seconds_since "$CA_CHANGED")" -ge "$RETIRE_LATEST_SECONDS" ]; then
    return 0
  fi
  for other in $(other_servers); do
    connects_with "$AUTHORITIES.pem" "$IDENTITY" "$other" || return 1
  done
}
