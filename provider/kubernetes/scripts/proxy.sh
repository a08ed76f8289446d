#!/bin/sh
# Runs HAProxy with the given arguments, and has it reload when its certificate files change.
set -u

fingerprint() {
  cat /rediskube/tls/* | sha256sum
}

reload_on_change() {
  while sleep 3; do
    mounted=$(fingerprint)
    [ "$mounted" != "$loaded" ] || continue
    loaded=$mounted
    echo "rediskube: reloading with other certificates"
    kill -USR2 "$proxy"
  done
}

loaded=$(fingerprint)
# The shell stays, since HAProxy would wait for its child before it ends.
haproxy "$@" &
proxy=$!
trap 'kill -USR1 "$proxy"' USR1
trap 'kill -TERM "$proxy"' TERM INT
reload_on_change &
wait "$proxy"
status=$?
# A signal ends the wait before HAProxy has let its clients go.
while kill -0 "$proxy" 2>/dev/null; do
  wait "$proxy"
  status=$?
done
exit "$status"
