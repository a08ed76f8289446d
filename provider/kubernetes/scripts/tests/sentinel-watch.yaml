- name: it watches the member that its peers name, in their epoch
  siblings: [{ is: primary }, { is: primary }]
  sentinels: [2, 2]
  does: [watch 2, inherit]

- name: with no peer to ask it watches the only primary
  siblings: [{ is: replica, in_sync: true }, { is: primary }]
  sentinels: [silent, silent]
  does: [watch 2, overrule]

- name: it does not choose between two primaries
  siblings: [{ is: primary }, { is: primary }]
  sentinels: [nobody, nobody]
  does: []

- name: on the small side a silent member may be the primary
  siblings: [{ is: primary }, { is: silent }]
  sentinels: [silent, silent]
  does: []

- name: most sentinels need not wait for a silent member
  siblings: [{ is: primary }, { is: silent }]
  sentinels: [nobody, silent]
  does: [watch 1, overrule]

- name: one peer that still names a primary is not overruled
  siblings: [{ is: primary }, { is: silent }]
  sentinels: [nobody, 1]
  does: [watch 1, inherit]
