# `530m` of memory is half a byte.
#
#   clusterctl check -f sample-clusters/check/suspicious-unit.yaml
agents:
  - {id: ash, resources: {mem: 1Gi}}
  - {id: birch, resources: {mem: 512Mi}}
jobs:
  - {id: cache, resources: {mem: 530m}}
claims:
  - {id: cache.0, job: cache, agent: ash}

# As an overlay, this would clear the finding.
x-near-miss:
  jobs: [{id: cache, resources: {mem: 530M}}]
