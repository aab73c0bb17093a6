now: 2026-03-02T09:00:00Z
offers_made: 2
agents:
  - {id: ash, resources: {cpus: 8, mem: 32Gi}}
  - {id: birch, resources: {cpus: 4, mem: 16Gi}}
  - {id: cedar, resources: {cpus: 8, mem: 32Gi, ports: 31000-31009}}
roles:
  - {id: research}
  - {id: web}
frameworks:
  - {id: spark, role: research}
  - {id: marathon, role: web}
  - {id: cron, role: web, suppressed: true}
jobs:
  - {id: executor, framework: spark, resources: {cpus: 3, mem: 12Gi}}
offers:
  - {id: o1, framework: spark, agent: ash, resources: {cpus: 8, mem: 32Gi}}
  - {id: o2, framework: marathon, agent: birch, resources: {cpus: 4, mem: 16Gi}}
