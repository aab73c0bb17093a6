# The roles are promised 9 cpus of 8.
#
#   clusterctl check -f sample-clusters/check/excess-guarantees.yaml
agents:
  - {id: ash, resources: {cpus: 4}}
  - {id: birch, resources: {cpus: 4}}
roles:
  - {id: ads, guarantee: {cpus: 5}}
  - {id: search, guarantee: {cpus: 4}}

# As an overlay, this would clear the finding.
x-near-miss:
  roles: [{id: ads, guarantee: {cpus: 4}}]
