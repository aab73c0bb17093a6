# A whole maintenance, in time. Each `web` takes 30 seconds to stop and 2 minutes
# to start, and a machine is away for 20 minutes. This shows the waves on a timeline:
#
#   clusterctl drain --all --rolling --max-down 2 --service-time 20m -f sample-clusters/timed.yaml
#
# timed.plan.toml is that plan, saved with --save-plan.
now: 2026-03-02T09:00:00Z
agents:
  - {id: ash, resources: {cpus: 8}}
  - {id: birch, resources: {cpus: 8}}
  - {id: cedar, resources: {cpus: 8}}
  - {id: dogwood, resources: {cpus: 8}}
jobs:
  - {id: web, resources: {cpus: 4}, grace: 30s, startup: 2m}
budgets:
  - {id: web, jobs: [web], max_unavailable: 1}
claims:
  - {id: web.0, job: web, agent: ash}
  - {id: web.1, job: web, agent: birch}
  - {id: web.2, job: web, agent: cedar}
  - {id: web.3, job: web, agent: dogwood}
