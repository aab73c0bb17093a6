# `render` has a rule that the model cannot judge, so nobody can say whether ash can be drained.
#
#   clusterctl check -f sample-clusters/check/unmodelled.yaml  # exit 3
agents:
  - {id: ash, resources: {cpus: 4}}
  - {id: birch, resources: {cpus: 4}}
jobs:
  - {id: render, resources: {cpus: 1}, unmodelled: ["self: a scheduler of its own"]}
claims:
  - {id: render.0, job: render, agent: ash}

# As an overlay, this would clear the finding.
x-near-miss:
  jobs: [{id: render, unmodelled: []}]
