# Requests that would pass the queue's max wait, and do not block those that fit.
steps:
  - ask: [{key: k1}, {key: k2}]
    hear: [a Accepted, a Running, new k1@n1, new k2@n2]
  - ask:
      - {key: k3, size: &half {memory: 50000000, vcore: 5000}}
      - {key: k4, size: *half}
      - {key: k5, size: &whole {memory: 100000000, vcore: 5000}}
      - {key: k6, size: *whole}
    hear: [new k3@n1, new k4@n2]
  # One request, so that nothing is scheduled between the releases.
  - release: [{key: k1}, {key: k2}, {key: k3}, {key: k4}, {key: ""}]
    hear:
      - released k1 STOPPED_BY_RM
      - released k2 STOPPED_BY_RM
      - released k3 STOPPED_BY_RM
      - released k4 STOPPED_BY_RM
      - a Completing
