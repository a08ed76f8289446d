#!/bin/sh
# container.sh COMMAND...: the first process of each container of a testbed.
set -eu

# Of the kernel's settings, only those of the container's own network become writable.
mkdir /run/proc
mount -t proc proc /run/proc
mount --bind /run/proc/sys/net /proc/sys/net
umount /run/proc
# Some engines give an internal network a gateway all the same, and their resolver passes questions on.
ip route flush exact 0.0.0.0/0
echo 'nameserver 127.0.0.1' >/etc/resolv.conf

# The testbed's owner holds this lock. All ends with it, even after SIGKILL.
(flock --shared /lifeline true && kill -KILL -1) &
"$@"
