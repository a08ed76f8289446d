# terraform apply -invoke=action.rediskube_restart.sessions
action "rediskube_restart" "sessions" {
  config {
    name = "sessions"
  }
}

variable "module_build" {
  description = "The build of a module that the members load from a mounted volume."
  default     = "1"
}

# An apply also restarts the members whenever this value changes.
resource "terraform_data" "module_build" {
  input = var.module_build

  lifecycle {
    action_trigger {
      events  = [after_update]
      actions = [action.rediskube_restart.sessions]
    }
  }
}
