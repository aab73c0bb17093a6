# A cluster that is full on purpose. Its pool can grow by two, and the roll says
# how many machines to add first, and where.
#
#   clusterctl drain --all --rolling -f sample-clusters/autoscaled.yaml
agents:
  - {id: ash, resources: {cpus: 4}, labels: {pool: workers, zone: east}}
  - {id: birch, resources: {cpus: 4}, labels: {pool: workers, zone: east}}
  - {id: cedar, resources: {cpus: 4}, labels: {pool: workers, zone: west}}
pools:
  - {id: workers, select: pool=workers, max: 5}
jobs:
  - {id: web, resources: {cpus: 3}}
claims:
  - {id: web.0, job: web, agent: ash}
  - {id: web.1, job: web, agent: birch}
  - {id: web.2, job: web, agent: cedar}
