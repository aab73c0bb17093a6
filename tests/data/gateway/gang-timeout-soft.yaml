# Only one of two placeholders fits. After 15 minutes a soft gang goes on as an ordinary application.
nodes: [{name: n1}]
applications: [{name: a, gang: {memory: 120000000, vcore: 2000}, gangSchedulingStyle: Soft}]
steps:
  - ask:
      - {key: p1, size: &half {memory: 60000000, vcore: 1000}, taskGroupName: tg, placeholder: true}
      - {key: p2, size: *half, taskGroupName: tg, placeholder: true}
    hear: [a Accepted, new p1@n1]
  - advance: 899
    hear: []
  - advance: 1
    hear: [a Resuming ResourceReservationTimeout, released p1 TIMEOUT, released p2 TIMEOUT]
  - release: [{key: p1, why: TIMEOUT}]
    hear: [a Accepted]
