# A clusterctl snapshot. Saved as cluster.yaml, every command reads it. Try:
#   clusterctl status
#   clusterctl drain ash
#   clusterctl drain --all --rolling
#   clusterctl allocate
#   clusterctl check --survive 1
version: 1
now: 2026-03-02T09:00:00Z # the only clock

agents: # the machines; bare `mem` is MiB
  - {id: ash, resources: {cpus: 8, mem: 32Gi}, labels: {zone: east}}
  - {id: birch, resources: {cpus: 8, mem: 32Gi}, labels: {zone: east}}
  - {id: cedar, resources: {cpus: 8, mem: 32Gi}, labels: {zone: west}}

jobs: # what one instance needs, and how many wait
  - {id: web, resources: {cpus: 1, mem: 4Gi}, priority: 10}
  - {id: db, resources: {cpus: 2, mem: 12Gi}, priority: 100, max_per: {machine: 1}}
  - {id: report, resources: {cpus: 500m, mem: 1Gi}, pending: 2}

budgets: # how many instances may be away at once
  - {id: web, jobs: [web], max_unavailable: 1}

claims: # the instances that run
  - {id: web.0, job: web, agent: ash}
  - {id: web.1, job: web, agent: ash}
  - {id: web.2, job: web, agent: cedar}
  - {id: db.0, job: db, agent: ash}
  - {id: db.1, job: db, agent: birch}
