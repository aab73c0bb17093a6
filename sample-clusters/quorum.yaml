# Three replicas that never share a machine, on three machines. None has anywhere
# to go, so a roll works only if each replica waits for its own machine.
#
#   clusterctl drain --all --rolling -f sample-clusters/quorum.yaml  # exit 1
#   clusterctl drain --all --rolling --allow-waiting -f sample-clusters/quorum.yaml
agents:
  - {id: ash, resources: {cpus: 8}}
  - {id: birch, resources: {cpus: 8}}
  - {id: cedar, resources: {cpus: 8}}
jobs:
  - {id: db, resources: {cpus: 1}, anti_affinity: [{per: machine}]}
budgets:
  - {id: db, jobs: [db], max_unavailable: 1}
claims:
  - {id: db.0, job: db, agent: ash}
  - {id: db.1, job: db, agent: birch}
  - {id: db.2, job: db, agent: cedar}
