- name: a member with no sibling starts
  does: [start]

- name: the replica that kept running is promoted first
  siblings: [{ is: replica, in_sync: true }]
  does: [force 1, start]

- name: the replica with the most writes is chosen
  siblings: [{ is: replica, in_sync: true, offset: 5 }, { is: replica, in_sync: true, offset: 9 }]
  does: [force 2, start]

- name: after a power cut the primary leads again
  siblings: [{ is: replica, offset: 1 }, { is: loading }]
  does: [start]

- name: a successor is not challenged
  siblings: [{ is: replica, in_sync: true, offset: 9 }, { is: primary }]
  does: [start]

- name: a successor settles it though a member is silent
  siblings: [{ is: silent }, { is: primary }]
  does: [start]

- name: a primary from an earlier epoch is no successor
  siblings: [{ is: stale_primary }, { is: replica, in_sync: true }]
  does: [force 2, start]

- name: the small side of a partition promotes nobody
  siblings: [{ is: replica, in_sync: true }, { is: silent }]
  other_shards: [silent, silent]
  voted: false
  does: [wait, refuse]

- name: a silent member may be the better replica
  siblings: [{ is: replica, in_sync: true }, { is: silent }]
  does: [wait, refuse]

- name: a replica that DNS hides is not overwritten
  siblings: [{ is: replica, in_sync: true, unnamed: true }]
  does: [wait, refuse]

- name: a whole shard on the small side does not take over
  siblings: [{ is: replica, in_sync: true }]
  other_shards: [silent, silent]
  voted: false
  does: [force 1, wait, refuse]

- name: half of the shards are not enough to take over
  siblings: [{ is: replica, in_sync: true }]
  other_shards: [led, silent, silent]
  voted: false
  does: [force 1, wait, refuse]

- name: the only shard has no voters and takes over
  siblings: [{ is: replica, in_sync: true }]
  other_shards: []
  voted: false
  does: [force 1, takeover 1, start]

- name: when every primary has crashed the replicas take over
  siblings: [{ is: replica, in_sync: true }]
  other_shards: [orphaned, orphaned]
  voted: false
  does: [force 1, takeover 1, start]

- name: with current files it leads again once a silent replica has had time to be elected
  siblings: [{ is: silent }]
  does: [wait, start]

- name: an old snapshot does not replace what a silent replica has
  files: old
  siblings: [{ is: silent }]
  does: [wait, refuse]

- name: an old snapshot will do when the loss is accepted
  files: old
  accept_data_loss: true
  siblings: [{ is: silent }]
  does: [wait, start]

- name: an old snapshot will do when no replica kept running
  files: old
  siblings: [{ is: replica }]
  does: [start]

- name: an empty primary promotes its replica and joins
  files: none
  siblings: [{ is: replica, in_sync: true }]
  does: [force 1, join]

- name: an empty primary promotes nobody over a silent member
  files: none
  siblings: [{ is: replica, in_sync: true }, { is: silent }]
  does: [wait, join]

- name: an empty primary does not feed a replica that has restarted
  files: none
  siblings: [{ is: replica }]
  does: [join]
