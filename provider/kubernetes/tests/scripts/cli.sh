#!/bin/sh
# Stands in for the CLI. Each server that answers has a folder, with a file for each reply and,
# where a command changes the replies, a script.
while :; do
  case ${1-} in
  -h) host=$2 ;;
  -p) ;;
  --user) user=$2 ;;
  *) break ;;
  esac
  shift 2
done
[ "$host" != localhost ] || host=$POD_IP is_local=yes
[ ! -e "$ROOT/names/$host" ] || read -r host _ <"$ROOT/names/$host"
[ -n "${is_local-}" ] || echo "$host $REDISCLI_AUTH" >>"$ROOT/logins"
[ -d "$ROOT/servers/$host" ] || exit 1
cd "$ROOT/servers/$host" || exit

answer() {
  echo "$host $*" >>"$ROOT/commands"
  # shellcheck source=/dev/null
  [ ! -e "on $*" ] || . "./on $*"
  [ "$*" != 'ACL WHOAMI' ] || { echo "$user" && return; }
  for reply in "$1 ${2-}" "$1"; do
    [ -e "$reply" ] || continue
    while IFS= read -r line; do printf '%s\n' "$line"; done <"$reply"
    return
  done
  echo OK
}

set -f
if [ $# -gt 0 ]; then
  answer "$@"
else
  # shellcheck disable=SC2086 # the command's words
  while read -r words; do [ -z "$words" ] || answer $words; done
fi
