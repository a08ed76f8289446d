- name: it follows the primary of its shard
  siblings: [{ is: silent }, { is: primary }]
  does: [follow 2]

- name: it meets another new member only after that
  siblings: [{ is: empty }, { is: primary }]
  does: [follow 2]

- name: it does not follow on the small side of a partition
  siblings: [{ is: primary }]
  hears_most_primaries: false
  does: []

- name: it promotes the orphan with the most writes
  siblings: [{ is: replica, in_sync: true, offset: 9 }, { is: replica, in_sync: true, offset: 5 }]
  does: [force 1]

- name: an orphan that has restarted with its keys will do
  siblings: [{ is: replica }]
  does: [force 1]

- name: no orphan is promoted over a silent member
  siblings: [{ is: replica, in_sync: true }, { is: silent }]
  does: []

- name: no orphan is promoted over a member that is loading
  siblings: [{ is: replica }, { is: loading }]
  does: []

- name: a replica whose primary is healthy is no orphan
  siblings: [{ is: replica, in_sync: true }]
  old_primary: healthy
  does: []

- name: an orphan takes over when most shards answer but cannot vote
  siblings: [{ is: replica, in_sync: true }]
  other_shards: [orphaned, silent]
  voted: false
  does: [force 1, takeover 1]

- name: an orphan that has not heard of a move does not take over
  siblings: [{ is: replica }]
  slots_have_moved: true
  voted: false
  does: [force 1]

- name: an orphan on the small side does not take over
  siblings: [{ is: replica, in_sync: true }]
  other_shards: [silent, silent]
  voted: false
  does: [force 1]

- name: slots whose data was on volumes are left to an apply
  siblings: [{ is: empty }]
  does: []

- name: a cache with no replica comes back empty
  cache: true
  does: [claim 0-5460]

- name: a cache of one member comes back empty
  cache: true
  other_shards: []
  does: [claim 0-16383]

- name: of two empty members the home primary claims
  cache: true
  siblings: [{ is: empty }]
  does: [claim 0-5460]

- name: of two empty members the other one waits
  cache: true
  home: 1
  siblings: [{ is: empty }]
  does: []

- name: a home primary that is an empty replica cannot claim
  cache: true
  home: 1
  siblings: [{ is: replica, keys: false }]
  does: [claim 0-5460]

- name: a cache prefers a replica with keys
  cache: true
  siblings: [{ is: replica, in_sync: true }]
  does: [force 1]

- name: a cache waits for a silent replica
  cache: true
  siblings: [{ is: silent }]
  does: []

- name: a cache waits for a silent shard
  cache: true
  other_shards: [led, silent]
  does: []

- name: a cache waits for a shard whose primary is silent
  cache: true
  other_shards: [led, orphaned]
  does: []

- name: a cache takes no slots from a primary that others still hear
  cache: true
  old_primary: healthy
  does: []

- name: when every pod was lost each shard claims its own
  cache: true
  other_shards: [empty, empty]
  does: [claim 0-5460]

- name: a cache leaves its slots to an apply that is running
  cache: true
  applying: true
  does: []
