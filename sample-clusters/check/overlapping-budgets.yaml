# Both budgets would allow an eviction, but Kubernetes refuses to evict a pod that two select.
#
#   clusterctl check -f sample-clusters/check/overlapping-budgets.yaml  # exit 1
scheduler: kubernetes
agents:
  - {id: ash, resources: {cpus: 4}}
  - {id: birch, resources: {cpus: 4}}
jobs:
  - {id: shop, resources: {cpus: 1}}
budgets:
  - {id: by-app, jobs: [shop], max_unavailable: 1}
  - {id: by-tier, jobs: [shop], min_available: 1}
claims:
  - {id: shop.0, job: shop, agent: ash}
  - {id: shop.1, job: shop, agent: birch}
  - {id: shop.2, job: shop, agent: birch}

# As an overlay, this would clear the finding.
x-near-miss:
  budgets: [{id: by-tier, jobs: []}]
