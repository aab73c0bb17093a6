# A night of batch work: jobs arrive at random, birch goes down for maintenance, and cedar fails
# while it is away. Would one more machine keep the queue short?
#
#   clusterctl simulate -f sample-clusters/night-shift.yaml
#   clusterctl simulate -f sample-clusters/night-shift.yaml --add 1 --like ash
now: 2026-03-02T22:00:00Z
agents:
  - {id: ash, resources: {cpus: 8, mem: 32Gi}}
  - {id: birch, resources: {cpus: 8, mem: 32Gi}}
  - {id: cedar, resources: {cpus: 8, mem: 32Gi}}
jobs:
  - {id: render, resources: {cpus: 2, mem: 4Gi}, runtime: 15m}
  - {id: report, resources: {cpus: 4, mem: 24Gi}, runtime: 40m, priority: 5}
maintenance:
  - {id: firmware, machines: [birch], unavailability: {start: 2026-03-03T00:00:00Z, duration: 90m}}
events:
  - {at: 0, do: submit, job: render, instances: 200, every: 2m, random: true}
  - {at: 30m, do: submit, job: report, instances: 6, every: 1h}
  - {at: 2h30m, do: fail, agent: cedar, duration: 20m}
