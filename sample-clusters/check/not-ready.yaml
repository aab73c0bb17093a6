# The replica on birch started two minutes ago and is not ready yet, so the one on ash may not be
# evicted. That should pass, so it is only a warning.
#
#   clusterctl check -f sample-clusters/check/not-ready.yaml
now: 2026-03-02T09:00:00Z
agents:
  - {id: ash, resources: {cpus: 4}}
  - {id: birch, resources: {cpus: 4}}
jobs:
  - {id: mailer, resources: {cpus: 1}}
budgets:
  - {id: mailer, jobs: [mailer], max_unavailable: 1}
claims:
  - {id: mailer.0, job: mailer, agent: ash}
  - {id: mailer.1, job: mailer, agent: birch, healthy: false, started: 2026-03-02T08:58:00Z}

# As an overlay, this would clear the finding.
x-near-miss:
  claims: [{id: mailer.2, job: mailer, agent: birch}]
  budgets: [{id: mailer, max_unavailable: 2}]
