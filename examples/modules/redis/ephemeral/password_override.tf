resource "rediskube_cluster" "this" {
  auth = merge(var.auth, {
    password_wo = var.password_wo != null ? var.password_wo : try(var.auth.password_wo, null)
  })
}
