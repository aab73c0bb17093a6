# Two of three replicas share ash. A drain would move them one at a time; a crash takes both.
#
#   clusterctl check -f sample-clusters/check/below-budget.yaml --survive 1
agents:
  - {id: ash, resources: {cpus: 4}}
  - {id: birch, resources: {cpus: 4}}
jobs:
  - {id: queue, resources: {cpus: 1}}
budgets:
  - {id: queue, jobs: [queue], min_available: 2}
claims:
  - {id: queue.0, job: queue, agent: ash}
  - {id: queue.1, job: queue, agent: ash}
  - {id: queue.2, job: queue, agent: birch}

# As an overlay, this would clear the finding.
x-near-miss:
  claims: [{id: queue.3, job: queue, agent: birch}]
