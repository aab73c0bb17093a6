now: 2026-03-02T09:00:00Z
agents:
  - {id: ash, resources: {cpus: 8, mem: 32Gi}, address: 10.0.0.1}
  - {id: birch, resources: {cpus: 8, mem: 32Gi}, address: 10.0.0.2}
  - {id: cedar, resources: {cpus: 16, mem: 64Gi}, address: 10.0.0.3}
  - {id: dogwood, resources: {cpus: 8, mem: 32Gi}, address: 10.0.0.4, state: down}
frameworks:
  - {id: marathon}
  - {id: spark}
jobs:
  - {id: web, framework: marathon, resources: {cpus: 2, mem: 4Gi}}
  - {id: etl, framework: spark, resources: {cpus: 4, mem: 8Gi}}
claims:
  - {id: web.0, job: web, agent: ash}
  - {id: web.1, job: web, agent: birch}
  - {id: etl.0, job: etl, agent: ash}
  - {id: etl.1, job: etl, agent: cedar}
maintenance:
  - id: disk
    machines: [dogwood]
    down: [dogwood]
    unavailability: {start: 2026-03-02T08:00:00Z, duration: 4h}
  - id: kernel
    machines: [ash, birch]
    unavailability: {start: 2026-03-07T22:00:00Z, duration: 2h}
inverse_offers:
  - id: o0
    framework: marathon
    agent: birch
    unavailability: {start: 2026-03-07T22:00:00Z, duration: 2h}
    answer: decline
