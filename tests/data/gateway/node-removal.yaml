# Requests wait for the first node. What a removed node held is released, and not placed again.
nodes: []
steps:
  - ask: [{key: k1}, {key: k2}]
    hear: [a Accepted]
  - nodes: [{name: n1}]
    hear: [accepted n1, a Running, new k1@n1, new k2@n1]
  - nodes: [{name: n1, action: DECOMISSION}]
    hear: [a Completing, "released k1 STOPPED_BY_RM, k2 STOPPED_BY_RM"]
  - nodes: [{name: n2}]
    hear: [accepted n2]
