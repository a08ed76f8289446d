#!/bin/sh
# Usage: check.sh ROOT
# Exits with 0 when the root module matches what runs, 2 on drift, and 1 when it cannot tell.
# It needs only the rights of ../rbac/drift.yaml. For OpenTofu, set TERRAFORM=tofu.
set -eu
[ $# = 1 ] && cd "$1" || exit 1
"${TERRAFORM:-terraform}" init -input=false >/dev/null || exit 1
# With no lock it cannot hold up an apply, and needs only to read the state.
exec "${TERRAFORM:-terraform}" plan -input=false -lock=false -detailed-exitcode
