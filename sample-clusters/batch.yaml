# Batch work that retires. A job may run for 4 hours from its start, so a graceful
# drain of ash takes until 12:00, when the younger one retires. It misses a deadline
# of one hour; --mode quick would meet it, by throwing the work away.
#
#   clusterctl drain ash --deadline 1h -f sample-clusters/batch.yaml  # exit 1
now: 2026-03-02T09:00:00Z
agents:
  - {id: ash, resources: {cpus: 16}, retirement: 4h, vacate: 10m}
  - {id: birch, resources: {cpus: 16}, retirement: 4h, vacate: 10m}
roles:
  - {id: physics}
  - {id: biology}
jobs:
  - {id: collide, role: physics, resources: {cpus: 8}, on_drain: finish}
  - {id: fold, role: biology, resources: {cpus: 4}, on_drain: finish}
claims:
  - {id: collide.0, job: collide, agent: ash, started: 2026-03-02T08:00:00Z}
  - {id: fold.0, job: fold, agent: ash, started: 2026-03-02T05:30:00Z}
  - {id: fold.1, job: fold, agent: birch, started: 2026-03-02T08:45:00Z}
