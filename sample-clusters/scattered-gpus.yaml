# Two GPUs are free, but not on one machine, so `fit` waits. Moving one small claim is enough.
#
#   clusterctl drain --for fit -f sample-clusters/scattered-gpus.yaml
agents:
  - {id: ash, resources: {gpus: 4}}
  - {id: birch, resources: {gpus: 4}}
jobs:
  - {id: large, resources: {gpus: 3}}
  - {id: medium, resources: {gpus: 2}}
  - {id: small, resources: {gpus: 1}}
  - {id: fit, resources: {gpus: 2}, pending: 1}
claims:
  - {id: large.0, job: large, agent: ash}
  - {id: medium.0, job: medium, agent: birch}
  - {id: small.0, job: small, agent: birch}
