- name: the only replica stands for election
  me: { is: replica, in_sync: true }
  siblings: [{ is: silent }]
  does: [force 0]

- name: the replica with the most writes stands
  me: { is: replica, in_sync: true, offset: 9 }
  siblings: [{ is: silent }, { is: replica, in_sync: true, offset: 5 }]
  does: [force 0]

- name: a replica leaves it to one with more writes
  me: { is: replica, in_sync: true, offset: 5 }
  siblings: [{ is: silent }, { is: replica, in_sync: true, offset: 9 }]
  does: []

- name: of two silent members one is a replica
  me: { is: replica, in_sync: true }
  siblings: [{ is: silent }, { is: silent }]
  does: []

- name: when the primary is back empty the silent member is a replica
  me: { is: replica, in_sync: true }
  siblings: [{ is: empty }, { is: silent }]
  does: []

- name: a successor is not challenged
  me: { is: replica, in_sync: true }
  siblings: [{ is: empty }, { is: primary }]
  does: []

- name: a replica that has restarted does not stand
  me: { is: replica }
  siblings: [{ is: silent }]
  does: []
