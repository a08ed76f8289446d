#!/bin/sh
# roots.sh FOLDER: writes debian.tar, a slim Debian, and node.tar, the root file system of a node.
#
# Both are of the host's own release, so that programs built here run in them.
set -eu
cd "$1"
# shellcheck source=/dev/null
. /etc/os-release
components=main
[ "$ID" != ubuntu ] || components=main,universe

# make_root FILE PACKAGES
make_root() {
  mmdebstrap --quiet --variant=essential --components="$components" --include="$2" \
    --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-exclude=/usr/share/info/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/usr/share/man/*' \
    "$VERSION_CODENAME" "$1"
}

for_nodes=containerd,runc,containernetworking-plugins,nftables,iproute2,mount,procps
for_images=busybox,haproxy,prometheus-redis-exporter
make_root debian.tar mount
make_root node.tar "$for_nodes,$for_images,unzip"
