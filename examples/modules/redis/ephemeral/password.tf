# Terraform before 1.10 and OpenTofu before 1.11 cannot read a module that has an ephemeral variable.
# To pass an ephemeral password, copy both files of this folder into the module's own.

variable "password_wo" {
  description = "auth.password_wo, for a value that is ephemeral."
  type        = string
  default     = null
  ephemeral   = true
}
