# There are 21 cpus free, yet no machine can be drained: `db` never runs twice on a machine, and
# every machine has one. That is one cause, so it is one finding.
#
#   clusterctl check -f sample-clusters/check/undrainable.yaml  # exit 1
agents:
  - {id: ash, resources: {cpus: 8}}
  - {id: birch, resources: {cpus: 8}}
  - {id: cedar, resources: {cpus: 8}}
jobs:
  - {id: db, resources: {cpus: 1}, max_per: {machine: 1}}
budgets:
  - {id: db, jobs: [db], max_unavailable: 1}
claims:
  - {id: db.0, job: db, agent: ash}
  - {id: db.1, job: db, agent: birch}
  - {id: db.2, job: db, agent: cedar}

# As an overlay, this would clear the finding.
x-near-miss:
  agents: [{id: dogwood, resources: {cpus: 1}}]
