- name: it follows the primary that most sentinels name
  me: { is: parked, led_at: 10 }
  siblings: [{ is: primary }, { is: primary }]
  sentinels: [2, 2, 1]
  does: [follow 2]

- name: it follows the only primary when every member answers
  me: { is: parked, led_at: 10 }
  siblings: [{ is: primary }]
  sentinels: [silent, silent, nobody]
  does: [follow 1]

- name: it does not give up its data for the primary of a small side
  me: { is: parked, led_at: 10 }
  siblings: [{ is: primary }, { is: silent }]
  sentinels: [1, silent, silent]
  does: []

- name: with nothing to lose it follows the only primary that answers
  files: none
  me: { is: parked, keys: false }
  siblings: [{ is: primary }, { is: silent }]
  sentinels: [1, silent, silent]
  does: [follow 1]

- name: it does not follow a primary that the sentinels have replaced
  me: { is: parked, led_at: 10 }
  siblings: [{ is: primary }, { is: silent }]
  sentinels: [2, 2, 2]
  does: []

- name: it has the sentinels promote a replica that kept running
  me: { is: parked, led_at: 10 }
  siblings: [{ is: replica, in_sync: true }]
  sentinels: [0, 0, 0]
  does: [failover 0]

- name: it asks only a sentinel that names it
  me: { is: parked, led_at: 10 }
  siblings: [{ is: replica, in_sync: true }]
  sentinels: [1, 0, 0]
  does: [failover 1]

- name: the small side of a partition forces no failover
  me: { is: parked, led_at: 10 }
  siblings: [{ is: replica, in_sync: true }, { is: silent }]
  sentinels: [0, silent, silent]
  does: []

- name: a lone sentinel is not made to outbid the others
  me: { is: parked, led_at: 10 }
  siblings: [{ is: replica, in_sync: true }]
  sentinels: [0, silent, silent]
  does: []

- name: a silent member may be the better replica
  me: { is: parked, led_at: 10 }
  siblings: [{ is: replica, in_sync: true }, { is: silent }]
  sentinels: [0, 0, 0]
  does: []

- name: nor is it passed over later
  me: { is: parked, led_at: 10 }
  siblings: [{ is: replica, in_sync: true }, { is: silent }]
  sentinels: [0, 0, 0]
  waited: 60
  does: []

- name: with no sentinel left it promotes the best replica itself
  me: { is: parked, led_at: 10 }
  siblings: [{ is: replica, in_sync: true, offset: 5 }, { is: replica, in_sync: true, offset: 9 }]
  sentinels: [silent, silent, silent]
  waited: 5
  does: [promote 2]

- name: after a power cut the member that led last leads
  me: { is: parked, led_at: 20 }
  siblings: [{ is: parked, led_at: 10 }, { is: parked, followed_at: 30, followed: 0 }]
  sentinels: [nobody, nobody, nobody]
  does: [promote 0]

- name: after a power cut an earlier primary waits
  me: { is: parked, led_at: 10 }
  siblings: [{ is: parked, led_at: 20 }]
  sentinels: [nobody, nobody, nobody]
  does: []

- name: after a power cut it waits for every member
  me: { is: parked, led_at: 20 }
  siblings: [{ is: silent }]
  sentinels: [nobody, nobody, nobody]
  waited: 60
  does: []

- name: the sentinels get time to promote a silent replica
  me: { is: parked, led_at: 10 }
  siblings: [{ is: silent }]
  sentinels: [0, 0, silent]
  does: []

- name: it leads again when most sentinels name it and none hears the silent replica
  me: { is: parked, led_at: 10 }
  siblings: [{ is: silent }]
  sentinels: [0, 0, silent]
  waited: 20
  does: [promote 0]

- name: a replica that the sentinels hear is not overwritten
  me: { is: parked, led_at: 10 }
  siblings: [{ is: silent, heard: true }]
  sentinels: [0, 0, 0]
  waited: 60
  does: []

- name: an old snapshot does not replace what a silent replica has
  files: old
  me: { is: parked, led_at: 10 }
  siblings: [{ is: silent }]
  sentinels: [0, 0, 0]
  waited: 60
  does: []

- name: a standalone member leads
  me: { is: parked, led_at: 10 }
  does: [promote 0]

- name: a cache whose pods were all lost comes back empty
  files: none
  me: { is: parked, keys: false }
  siblings: [{ is: parked, keys: false }]
  sentinels: [1, 1, 1]
  does: [promote 0]
