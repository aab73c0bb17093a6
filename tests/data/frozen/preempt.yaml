now: 2026-03-02T09:00:00Z
agents:
  - {id: ash, resources: {cpus: 8, mem: 32Gi}}
  - {id: birch, resources: {cpus: 8, mem: 32Gi}}
jobs:
  - {id: urgent, resources: {cpus: 4, mem: 8Gi}, priority: 100, pending: 1}
  - {id: web, resources: {cpus: 3, mem: 4Gi}, priority: 50}
  - {id: report, resources: {cpus: 4, mem: 8Gi}, priority: 10}
  - {id: thumbs, resources: {cpus: 1, mem: 1Gi}, priority: 10}
claims:
  - {id: report.0, job: report, agent: ash, started: 2026-03-02T07:30:00Z}
  - {id: thumbs.0, job: thumbs, agent: ash, started: 2026-03-02T08:00:00Z}
  - {id: thumbs.1, job: thumbs, agent: ash, started: 2026-03-02T08:10:00Z}
  - {id: thumbs.2, job: thumbs, agent: ash, started: 2026-03-02T08:20:00Z}
  - {id: thumbs.3, job: thumbs, agent: ash, started: 2026-03-02T08:30:00Z}
  - {id: web.0, job: web, agent: birch, started: 2026-03-01T09:00:00Z}
  - {id: web.1, job: web, agent: birch, started: 2026-03-01T09:00:00Z}
