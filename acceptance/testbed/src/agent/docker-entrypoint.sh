#!/bin/sh
# Stands in for an engine image's entrypoint: options or a config file are meant for the server.
case "${1-}" in
-* | *.conf) exec "$(command -v valkey-server || command -v redis-server)" "$@" ;;
*) exec "$@" ;;
esac
