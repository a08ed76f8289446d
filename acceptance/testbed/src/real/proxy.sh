#!/bin/sh
# proxy.sh NODE: runs kube-proxy, which exits whenever that node's address changes.
while :; do
  # The size of the connection table is a setting of the whole machine.
  "$KUBERNETES/kube-proxy" --kubeconfig="$STATE/node.kubeconfig" --hostname-override="$1" \
    --proxy-mode=nftables --conntrack-max-per-core=0 --oom-score-adj=0
  sleep 1
done
