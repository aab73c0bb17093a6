# Nothing would start `notebook` again after a drain.
#
#   clusterctl check -f sample-clusters/check/lost-work.yaml
agents:
  - {id: ash, resources: {cpus: 4}}
  - {id: birch, resources: {cpus: 4}}
jobs:
  - {id: notebook, resources: {cpus: 1}, on_drain: lose}
claims:
  - {id: notebook, job: notebook, agent: ash}

# As an overlay, this would clear the finding.
x-near-miss:
  jobs: [{id: notebook, on_drain: move}]
