# ash has promised 5 of its 4 cpus.
#
#   clusterctl check -f sample-clusters/check/over-committed.yaml  # exit 1
agents:
  - {id: ash, resources: {cpus: 4}}
  - {id: birch, resources: {cpus: 8}}
jobs:
  - {id: api, resources: {cpus: 2.5}}
claims:
  - {id: api.0, job: api, agent: ash}
  - {id: api.1, job: api, agent: ash}

# As an overlay, this would clear the finding.
x-near-miss:
  jobs: [{id: api, resources: {cpus: 2}}]
