# Aurora's background preemptor. The production job `api` finds both agents full. After the
# preemption delay a search caches a slot, and the next failed placement uses it.
#
#   clusterctl simulate -f sample-clusters/preemptor.yaml
#   clusterctl simulate -f sample-clusters/preemptor.yaml --compare preemptor
scheduler: aurora
agents:
  - {id: ash, resources: {cpus: 4}}
  - {id: birch, resources: {cpus: 4}}
jobs:
  - {id: crawl, resources: {cpus: 2}, runtime: 20m, grace: 10s}
  - {id: api, resources: {cpus: 4}, preemptible: false, pending: 1}
claims:
  - {id: crawl.0, job: crawl, agent: ash}
  - {id: crawl.1, job: crawl, agent: ash}
  - {id: crawl.2, job: crawl, agent: birch}
  - {id: crawl.3, job: crawl, agent: birch}
