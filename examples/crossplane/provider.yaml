# Crossplane runs the controller from its package. The service account also needs the controller's roles:
#   terraform-provider-rediskube manifests --roles-for crossplane-system/rediskube-controller | kubectl apply -f -
apiVersion: pkg.crossplane.io/v1beta1
kind: DeploymentRuntimeConfig
metadata:
  name: rediskube
spec:
  # Without this, the account gets a new name with each version of the package.
  serviceAccountTemplate:
    metadata:
      name: rediskube-controller
  deploymentTemplate:
    spec:
      replicas: 2
      selector: {}
      template:
        spec:
          containers:
            - name: package-runtime
              # The flags of the command `controller`. Give `manifests` the same ones.
              args: [--catalog-namespace=default]
              livenessProbe:
                httpGet: { path: /healthz, port: metrics }
              readinessProbe:
                httpGet: { path: /readyz, port: metrics }
              resources:
                requests: { cpu: 50m, memory: 128Mi }
---
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata:
  name: rediskube
spec:
  package: registry.example.com/rediskube-crossplane:0.2.0
  runtimeConfigRef:
    name: rediskube
