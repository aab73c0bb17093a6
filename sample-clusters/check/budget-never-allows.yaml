# One replica, and a budget that wants one. A drain of ash would wait for ever.
#
#   clusterctl check -f sample-clusters/check/budget-never-allows.yaml  # exit 1
agents:
  - {id: ash, resources: {cpus: 4}}
  - {id: birch, resources: {cpus: 4}}
jobs:
  - {id: ledger, resources: {cpus: 1}}
budgets:
  - {id: ledger, jobs: [ledger], min_available: 1}
claims:
  - {id: ledger.0, job: ledger, agent: ash}

# As an overlay, this would clear the finding.
x-near-miss:
  claims: [{id: ledger.1, job: ledger, agent: birch}]
