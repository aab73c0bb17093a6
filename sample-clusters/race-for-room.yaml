# Three schedds read the same empty machine and ask for 3, 3 and 1 of its 4 cpus. x wins. The
# others hold a stale id and try again: y no longer fits, z does. ash is never above 4 cpus.
#
#   clusterctl replay -f sample-clusters/race-for-room.yaml
#   clusterctl replay -f sample-clusters/race-for-room.yaml --explore
agents:
  - {id: ash, resources: {cpus: 4}}
events:
  - {at: 0, do: advertise}
  - {at: 1, do: match, schedd: x}
  - {at: 1, do: match, schedd: y}
  - {at: 1, do: match, schedd: z}
  - {at: 2, do: request-claim, schedd: x, resources: {cpus: 3}}
  - {at: 3, do: request-claim, schedd: y, resources: {cpus: 3}}
  - {at: 4, do: request-claim, schedd: z, resources: {cpus: 1}}
  - {at: 5, do: advertise}
  - {at: 6, do: match, schedd: y}
  - {at: 6, do: match, schedd: z}
  - {at: 7, do: request-claim, schedd: y, resources: {cpus: 3}}
  - {at: 8, do: request-claim, schedd: z, resources: {cpus: 1}}
