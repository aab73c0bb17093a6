# cedar has no zone, so what would fail with it is unknown.
#
#   clusterctl check -f sample-clusters/check/missing-label.yaml --survive 1 --by zone  # exit 3
agents:
  - {id: ash, resources: {cpus: 4}, labels: {zone: east}}
  - {id: birch, resources: {cpus: 4}, labels: {zone: west}}
  - {id: cedar, resources: {cpus: 4}}
jobs:
  - {id: web, resources: {cpus: 1}}
claims:
  - {id: web.0, job: web, agent: ash}
  - {id: web.1, job: web, agent: birch}
  - {id: web.2, job: web, agent: cedar}

# As an overlay, this would clear the finding.
x-near-miss:
  agents: [{id: cedar, labels: {zone: west}}]
