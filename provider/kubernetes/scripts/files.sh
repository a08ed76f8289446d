# shellcheck shell=sh
# The files on a data member's volume. Nothing here deletes data.

# The version of what we keep on a volume beside the server's own files.
VOLUME_FORMAT=1
SET_ASIDE=/data/set-aside
# There if the server was last started with no persistence.
RAN_AS_CACHE=/data/.ran-as-cache
# Its time is when the server was last seen running without the append-only file beside it.
NOT_APPENDING=/data/.not-appending

# is_allowed WHAT: by a flag, which the provider sets from the cluster's arguments.
is_allowed() {
  [ -e "/rediskube/scripts/may-$1" ]
}

# setting NAME: its last value in the member's config, read as the server would. Fails if it has none.
setting() {
  tr -d "\"'\r" </rediskube/config/redis.conf |
    awk -v name="$1" 'tolower($1) == name { found = 1; value = tolower($2) } END { print value; exit !found }'
}

appends() {
  [ "$(setting appendonly)" = yes ]
}

# With no setting the server takes snapshots.
keeps_data() {
  appends || ! saves=$(setting save) || [ "${saves#[0-9]}" != "$saves" ]
}

has_append_only_file() {
  [ -e /data/appendonly.aof ] || [ -e /data/appendonlydir/appendonly.aof.manifest ]
}

has_data() {
  has_append_only_file || [ -s /data/dump.rdb ]
}

# Whether the files have all but the last moment before the member stopped, or will have to do.
files_are_current() {
  has_append_only_file || is_allowed lose-data ||
    [ "$(seconds_since /data/dump.rdb)" -le $(($(seconds_since "$HEARTBEAT") + TICK_SECONDS)) ]
}

prepare_data() {
  [ -s /data/.format ] || echo "$VOLUME_FORMAT" >/data/.format || return
  if [ "$(cat /data/.format)" != "$VOLUME_FORMAT" ]; then
    log "this volume has format $(cat /data/.format): upgrade the provider"
    return 1
  fi
  if ! keeps_data && is_allowed set-aside-all; then
    start_as_cache
    return
  fi
  rm -f "$RAN_AS_CACHE"
  if appends; then
    if is_allowed set-aside-append-only-file && is_append_only_file_outdated; then
      set_aside appendonlydir appendonly.aof || return
    fi
    # The server would ignore the snapshot and start empty.
    if [ -s /data/dump.rdb ] && ! has_append_only_file; then
      cp /data/dump.rdb /data/appendonly.tmp && mv /data/appendonly.tmp /data/appendonly.aof
    fi
  elif has_append_only_file; then
    leave_append_only_file
  fi
}

# note_persistence INFO. A server also stops appending while it loads.
note_persistence() {
  if has "$1" aof_enabled:0 && ! has "$1" loading:1 && has_append_only_file; then true >"$NOT_APPENDING"; fi
}

# was_appended_after FILE
was_appended_after() {
  [ -n "$(find /data/appendonly* -type f -newer "$1")" ]
}

# The snapshot's time alone proves nothing, since it may have begun before the last write.
is_append_only_file_outdated() {
  has_append_only_file && [ -e "$NOT_APPENDING" ] && [ -s /data/dump.rdb ] &&
    ! was_appended_after "$NOT_APPENDING" && ! was_appended_after /data/dump.rdb
}

# A full sync leaves a snapshot even so, and loading it would roll the shard back.
start_as_cache() {
  # Such copies take each other's place, or every restart would add one until the disk is full.
  if [ -e "$RAN_AS_CACHE" ] && [ -e /data/dump.rdb ]; then
    mkdir -p "$SET_ASIDE" && mv /data/dump.rdb "$SET_ASIDE/last-sync.rdb" || return
  fi
  set_aside dump.rdb appendonlydir appendonly.aof && true >"$RAN_AS_CACHE"
}

# The server would ignore the file now, and load it when it is outdated once it appends again.
leave_append_only_file() {
  if ! is_allowed set-aside-append-only-file; then
    log "the data is in an append-only file, which the ConfigMap $REDISKUBE_MEMBER does not turn on: apply to restore it"
    return 1
  fi
  if [ ! -s /data/dump.rdb ] || was_appended_after /data/dump.rdb; then
    log 'the newest data is in an append-only file: start with appendonly = "yes", and change that afterwards'
    return 1
  fi
  set_aside appendonlydir appendonly.aof
}

# set_aside NAME...: moves those that exist to a new folder.
set_aside() {
  folder=
  for name; do
    [ -e "/data/$name" ] || continue
    if [ -z "$folder" ]; then
      mkdir -p "$SET_ASIDE" && folder=$(mktemp -d "$SET_ASIDE/$(date -u +%Y%m%dT%H%M%SZ).XXXXXX") || return
    fi
    log "setting $name aside in $folder"
    mv "/data/$name" "$folder/" || return
  done
}
