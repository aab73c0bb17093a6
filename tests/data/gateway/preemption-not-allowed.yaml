# A request with no `preemptionPolicy` never preempts.
queues:
  - name: p
    resources: {max: {vcore: 10}}
    queues:
      - {name: l1, resources: {guaranteed: {vcore: 5}}}
      - {name: l2, resources: {guaranteed: {vcore: 5}}}
nodes: [{name: n1, size: 10000}, {name: n2, size: 10000}]
applications: [{name: a, queue: root.p.l1}, {name: b, queue: root.p.l2}]
steps:
  - ask: [{key: k1, size: 5000, priority: 2}, {key: k2, size: 5000, priority: 1}]
    hear: [a Accepted, a Running, new k1@n1, new k2@n2]
  - ask: [{key: k3, app: b, size: 5000, priority: 1}]
    hear: [b Accepted]
  - advance: 600
    hear: []
