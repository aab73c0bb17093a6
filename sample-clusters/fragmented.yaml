# Enough room in total, but not in one piece: 4.5 cpus are free on the other
# machines, and `wide` needs 2 of them on one.
#
#   clusterctl drain ash -f sample-clusters/fragmented.yaml  # exit 1
#   clusterctl drain ash --make-room -f sample-clusters/fragmented.yaml
agents:
  - {id: ash, resources: {cpus: 4}}
  - {id: birch, resources: {cpus: 4}}
  - {id: cedar, resources: {cpus: 4}}
  - {id: elm, resources: {cpus: 4}}
jobs:
  - {id: wide, resources: {cpus: 2}}
  - {id: api, resources: {cpus: 1250m}}
claims:
  - {id: wide.0, job: wide, agent: ash}
  - {id: api.0, job: api, agent: birch}
  - {id: api.1, job: api, agent: birch}
  - {id: api.2, job: api, agent: cedar}
  - {id: api.3, job: api, agent: cedar}
  - {id: api.4, job: api, agent: elm}
  - {id: api.5, job: api, agent: elm}
