# In a file whose name ends with .tfquery.hcl
list "rediskube_cluster" "ours" {
  provider = rediskube
  limit    = 1000

  config {
    managed_by = "terraform"
  }
}

list "rediskube_cluster" "to_take_over" {
  provider = rediskube

  config {
    namespace  = "default"
    managed_by = "other"
  }
}
