# A manager that has not registered gets an error; entries that are wrong are rejected.
steps:
  - nodes: [{name: n3}]
    as: stranger
    hear: [error]
  - submit: [{name: b, queue: root.missing}]
    hear: [rejected b]
  - submit: [{name: a}]
    hear: [rejected a]
  - nodes: [{name: n1}]
    hear: [rejected n1]
  - ask: [{key: k1, app: unknown}, {key: k2, size: 0}, {key: k3, "on": unknown}]
    hear: ["rejectedAllocations k1, k2, k3"]
