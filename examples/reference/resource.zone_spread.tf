resource "rediskube_zone_spread" "ha" {
  name                 = "ha"
  survive              = "zone"
  max_members_per_node = 1
}
