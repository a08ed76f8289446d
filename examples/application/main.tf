# An application that gets the address from the outputs and the password from the Secret:
#   terraform apply && terraform output -raw manifest | kubectl apply -f -

terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}

provider "rediskube" {} # reads KUBECONFIG

resource "rediskube_cluster" "visits" {
  name               = "visits"
  namespace          = "default"
  replicas_per_shard = 0
}

output "manifest" {
  value = templatefile("${path.module}/job.yaml.tftpl", {
    namespace   = rediskube_cluster.visits.namespace
    host        = rediskube_cluster.visits.host
    port        = rediskube_cluster.visits.port
    secret_name = rediskube_cluster.visits.secret_name
  })
}
