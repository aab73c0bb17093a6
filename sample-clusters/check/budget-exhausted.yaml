# The replica on birch is unhealthy, and nothing says that it has only just started. Until it is
# repaired, the one on ash may not be evicted.
#
#   clusterctl check -f sample-clusters/check/budget-exhausted.yaml  # exit 1
agents:
  - {id: ash, resources: {cpus: 4}}
  - {id: birch, resources: {cpus: 4}}
jobs:
  - {id: mailer, resources: {cpus: 1}}
budgets:
  - {id: mailer, jobs: [mailer], max_unavailable: 1}
claims:
  - {id: mailer.0, job: mailer, agent: ash}
  - {id: mailer.1, job: mailer, agent: birch, healthy: false}

# As an overlay, this would clear the finding.
x-near-miss:
  claims: [{id: mailer.2, job: mailer, agent: birch}]
  budgets: [{id: mailer, max_unavailable: 2}]
