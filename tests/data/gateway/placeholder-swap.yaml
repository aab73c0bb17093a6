# A real request takes its placeholder's room, once the manager confirms the release.
steps:
  - ask: [{key: p1, taskGroupName: tg, placeholder: true}]
    hear: [a Accepted, new p1@n1]
  - ask: [{key: k1, taskGroupName: tg}]
    hear: [released p1 PLACEHOLDER_REPLACED]
  - release: [{key: p1, why: PLACEHOLDER_REPLACED}]
    hear: [a Completing, a Running, new k1@n1]
  - release: [{key: p1, why: PLACEHOLDER_REPLACED}]
    hear: []
