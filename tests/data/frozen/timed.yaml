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
