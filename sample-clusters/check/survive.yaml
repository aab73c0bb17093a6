# If a zone fails, `front` stays at 2 of 3 with 6 cpus free: the dead zone still counts in its
# spread, at 0, so a second replica in a live zone would make the skew 2.
#
#   clusterctl check -f sample-clusters/check/survive.yaml --survive 1 --by zone  # exit 1
agents:
  - {id: ash, resources: {cpus: 4}, labels: {zone: east}}
  - {id: birch, resources: {cpus: 4}, labels: {zone: west}}
  - {id: cedar, resources: {cpus: 4}, labels: {zone: north}}
jobs:
  - {id: front, resources: {cpus: 1}, spread: [{per: zone, max_skew: 1}]}
claims:
  - {id: front.0, job: front, agent: ash}
  - {id: front.1, job: front, agent: birch}
  - {id: front.2, job: front, agent: cedar}

# As an overlay, this would clear the finding.
x-near-miss:
  jobs: [{id: front, spread: [{per: zone, honor_taints: true}]}]
