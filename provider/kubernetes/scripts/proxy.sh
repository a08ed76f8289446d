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
    kill -USR2 "$$"
  done
}

loaded=$(fingerprint)
reload_on_change &
exec haproxy "$@"
