# A healthy little cluster. Draining ash works, in two steps: the budget of `web`
# lets only one of its replicas be away at a time.
#
#   clusterctl drain ash -f sample-clusters/small.yaml
now: 2026-03-02T09:00:00Z
agents:
  - {id: ash, resources: {cpus: 8, mem: 32Gi}, labels: {zone: east}}
  - {id: birch, resources: {cpus: 8, mem: 32Gi}, labels: {zone: east}}
  - {id: cedar, resources: {cpus: 8, mem: 32Gi}, labels: {zone: west}}
jobs:
  - {id: web, resources: {cpus: 2, mem: 4Gi}}
  - {id: db, resources: {cpus: 2, mem: 12Gi}, max_per: {machine: 1}}
  - {id: logs, resources: {cpus: 250m, mem: 256Mi}, on_drain: stay}
budgets:
  - {id: web, jobs: [web], max_unavailable: 1}
claims:
  - {id: web.0, job: web, agent: ash}
  - {id: web.1, job: web, agent: ash}
  - {id: web.2, job: web, agent: cedar}
  - {id: db.0, job: db, agent: ash}
  - {id: db.1, job: db, agent: birch}
  - {id: logs.ash, job: logs, agent: ash}
  - {id: logs.birch, job: logs, agent: birch}
  - {id: logs.cedar, job: logs, agent: cedar}
