# Draining a node only cordons it.
steps:
  - nodes: [{name: n1, action: DRAIN_NODE}]
    hear: []
  - ask: [{key: k1, size: &large {memory: 60000000, vcore: 1000}}, {key: k2, size: *large}]
    hear: [a Accepted, a Running, new k1@n2]
  - nodes: [{name: n1, action: DRAIN_TO_SCHEDULABLE}]
    hear: [new k2@n1]
  - nodes: [{name: n2, action: DRAIN_NODE}]
    hear: []
  - nodes: [{name: n2, action: DECOMISSION}]
    hear: [released k1 STOPPED_BY_RM]
