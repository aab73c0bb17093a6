scheduler: htcondor
agents:
  - {id: slot1, machine: node, resources: {cpus: 1}, max_claims: 1}
  - {id: slot2, machine: node, resources: {cpus: 1}, max_claims: 1}
jobs:
  - {id: sleep, resources: {cpus: 1}, runtime: 2s, pending: 30}
