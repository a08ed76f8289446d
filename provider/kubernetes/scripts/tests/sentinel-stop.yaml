- name: it hands over once the replicas have every write
  siblings: [{ is: replica, in_sync: true, offset: 100 }, { is: replica, in_sync: true, offset: 100 }]
  sentinels: [0, 0, 0]
  does: [failover 0, follow 1]

- name: a replica that lacks writes could be chosen
  siblings: [{ is: replica, in_sync: true, offset: 100 }, { is: replica, in_sync: true, offset: 90 }]
  sentinels: [0, 0, 0]
  does: []

- name: a dead replica that is still listed is skipped
  siblings: [{ is: replica, in_sync: true, offset: 100 }, { is: silent, offset: 90, lag: 8 }]
  sentinels: [0, 0, 0]
  does: [failover 0, follow 1]

- name: a replica that only the sentinels hear could be chosen
  siblings: [{ is: replica, in_sync: true, offset: 100 }, { is: silent, offset: 90, lag: 8, heard: true }]
  sentinels: [0, 0, 0]
  does: []

- name: a dead replica is nobody to hand over to
  siblings: [{ is: silent, offset: 90, lag: 8 }]
  sentinels: [0, 0, 0]
  does: []

- name: the small side of a partition does not hand over
  siblings: [{ is: replica, in_sync: true, offset: 100 }]
  sentinels: [0, silent, silent]
  does: []
