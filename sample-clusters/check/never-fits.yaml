# `solver` asks for a whole machine, but every machine runs a daemon. It will wait for ever.
#
#   clusterctl check -f sample-clusters/check/never-fits.yaml
agents:
  - {id: ash, resources: {cpus: 4}}
  - {id: birch, resources: {cpus: 4}}
jobs:
  - {id: solver, resources: {cpus: 4}, pending: 1}
  - {id: logs, resources: {cpus: 250m}, on_drain: stay}
claims:
  - {id: logs.ash, job: logs, agent: ash}
  - {id: logs.birch, job: logs, agent: birch}

# As an overlay, this would clear the finding.
x-near-miss:
  jobs: [{id: solver, resources: {cpus: 3.75}}]
