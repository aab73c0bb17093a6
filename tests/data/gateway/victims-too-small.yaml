# The victims add up to 4 of the 5 that are asked for. The 4 of free quota are not counted.
queues:
  - name: p
    resources: {max: {first: 8}}
    queues: [{name: l1}, {name: l2, resources: {guaranteed: {first: 5}}}]
nodes: [{name: n1, size: {first: 10}}, {name: n2, size: {first: 10}}]
applications: [{name: a, queue: root.p.l1}, {name: b, queue: root.p.l2}]
steps:
  - ask: [{key: k1, size: {first: 2}, "on": n1}, {key: k2, size: {first: 2}, "on": n2}]
    hear: [a Accepted, a Running, new k1@n1, new k2@n2]
  - ask: [{key: k3, app: b, size: {first: 5}, preempts: true}]
    hear: [b Accepted]
  - advance: 600
    hear: []
