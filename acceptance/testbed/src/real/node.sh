#!/bin/sh
# Runs a node: containerd, kube-proxy and the kubelet.
#
# NODE is its name and FOLDER its disk. CONTROL is the address of the API server, the registry and
# DNS, and STATE has the credentials. KUBERNETES is the folder of the programs.
set -eu
exec >>"$FOLDER/node.log" 2>&1

# The kubelet sets these for the whole machine, unless they seem to be right already.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  cover=$(mktemp -p /run)
  echo "${setting#*=}" >"$cover"
  [ ! -e "/proc/sys/${setting%=*}" ] || mount --bind "$cover" "/proc/sys/${setting%=*}"
done

# The kubelet insists on the kernel's log, which is the whole machine's.
ln -s null /dev/kmsg

# These show the container's own cgroups and no others.
for hierarchy in $(findmnt -rn -t cgroup,cgroup2 -o TARGET); do mount -o remount,bind,rw "$hierarchy"; done
# In version 2, a cgroup that has processes cannot hand its controllers on.
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  mkdir /sys/fs/cgroup/init
  xargs -n 1 </sys/fs/cgroup/cgroup.procs >/sys/fs/cgroup/init/cgroup.procs || true
  sed 's/[^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
fi

for part in lib/containerd lib/kubelet lib/cni log; do
  mkdir -p "$FOLDER/$part" "/var/$part"
  mount --bind "$FOLDER/$part" "/var/$part"
done
mount --make-rshared /

# Pods have addresses of the engine's network, for which their node answers. So nobody needs a route.
sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.eth0.proxy_arp=1 net.ipv4.neigh.eth0.proxy_delay=0
address=$(hostname -i)
nft -f "$FOLDER/partition.nft"

mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/pods.conflist <<EOF
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{
  "type": "ptp",
  "ipam": {"type": "host-local", "subnet": "$POD_RANGE", "routes": [{"dst": "0.0.0.0/0"}]}
}]}
EOF

for registry in _default docker.io example.com; do
  mkdir -p "/etc/containerd/hosts/$registry"
  cat >"/etc/containerd/hosts/$registry/hosts.toml" <<EOF
server = "http://$CONTROL:$REGISTRY_PORT"
[host."http://$CONTROL:$REGISTRY_PORT"]
EOF
done
cat >/etc/containerd/config.toml <<EOF
version = 2
disabled_plugins = ["io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.zfs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/pause:latest"
restrict_oom_score_adj = true
disable_apparmor = true
cni.bin_dir = "/usr/lib/cni"
registry.config_path = "/etc/containerd/hosts"
EOF

cat >/etc/kubelet.yaml <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  webhook: {enabled: false}
  x509: {clientCAFile: $STATE/pki/ca.crt}
authorization: {mode: AlwaysAllow}
tlsCertFile: $STATE/pki/server.crt
tlsPrivateKeyFile: $STATE/pki/server.key
clusterDNS: [$CONTROL]
clusterDomain: $DOMAIN
resolvConf: ""
cgroupDriver: cgroupfs
failSwapOn: false
oomScoreAdj: 0
nodeLeaseDurationSeconds: 12
systemReserved: {memory: "$RESERVED_MEMORY"}
# The disk is the machine's, and may be nearly full.
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%}
EOF

# All nodes share the machine's cpus. Every probe starts runc, and the engine's files may be slow to read.
mkdir -p "$FOLDER/bin"
cp "$(command -v runc)" "$(command -v containerd-shim-runc-v2)" "$FOLDER/bin"
export PATH="$FOLDER/bin:$PATH" GOGC=400 GOMAXPROCS=1

containerd >>"$FOLDER/containerd.log" 2>&1 &
sh "$STATE/proxy.sh" "$NODE" >>"$FOLDER/kube-proxy.log" 2>&1 &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
exec "$KUBERNETES/kubelet" --config=/etc/kubelet.yaml --kubeconfig="$STATE/node.kubeconfig" \
  --hostname-override="$NODE" --node-ip="$address"
