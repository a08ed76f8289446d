# Adds the health check to Argo CD's settings, and leaves the other settings as they are:
#   kubectl apply --server-side --field-manager=rediskube --kustomize examples/argocd
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: argocd
configMapGenerator:
  - name: argocd-cm
    options:
      disableNameSuffixHash: true
    files:
      - resource.customizations.health.rediskube.io_RedisCluster=health.lua
      - resource.customizations.health.rediskube.io_RedisNodePool=health.lua
      - resource.customizations.health.rediskube.io_RedisTaint=health.lua
      - resource.customizations.health.rediskube.io_RedisZoneSpread=health.lua
