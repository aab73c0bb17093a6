# Each role is guaranteed 4 cpus; red holds 6 and blue 2. Priorities are equal, so only the
# guarantee lets blue take anything. It takes two claims, which leaves red its 4.
#
#   clusterctl preempt -f sample-clusters/preempt-reclaim.yaml  # exit 1
#   clusterctl preempt --reclaim -f sample-clusters/preempt-reclaim.yaml
agents:
  - {id: ash, resources: {cpus: 8}}
roles:
  - {id: red, guarantee: {cpus: 4}}
  - {id: blue, guarantee: {cpus: 4}}
jobs:
  - {id: crawl, role: red, resources: {cpus: 1}}
  - {id: train, role: blue, resources: {cpus: 2}, pending: 1}
claims:
  - {id: crawl.0, job: crawl, agent: ash}
  - {id: crawl.1, job: crawl, agent: ash}
  - {id: crawl.2, job: crawl, agent: ash}
  - {id: crawl.3, job: crawl, agent: ash}
  - {id: crawl.4, job: crawl, agent: ash}
  - {id: crawl.5, job: crawl, agent: ash}
  - {id: train.0, job: train, agent: ash}
