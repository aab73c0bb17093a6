agents:
  - {id: ash, resources: {cpus: 16, mem: 64Gi}}
  - {id: birch, resources: {cpus: 16, mem: 64Gi}}
roles:
  - {id: ops, guarantee: {cpus: 4}, limit: {cpus: 8}}
  - {id: research}
  - {id: web}
frameworks:
  - {id: cron, role: ops}
  - {id: spark, role: research}
  - {id: marathon, role: web}
jobs:
  - {id: backup, framework: cron, resources: {cpus: 2, mem: 2Gi}, pending: 6}
  - {id: train, framework: spark, resources: {cpus: 2, mem: 8Gi}, pending: 12}
  - {id: shop, framework: marathon, resources: {cpus: 1, mem: 2Gi}, pending: 14}
claims:
  - {id: shop.0, job: shop, agent: ash}
  - {id: shop.1, job: shop, agent: birch}
