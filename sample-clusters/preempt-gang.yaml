# `ring` needs three machines at once, and only two can be freed. Nobody is evicted for a
# gang that could not start. With one more machine, both `batch` claims go.
#
#   clusterctl preempt -f sample-clusters/preempt-gang.yaml  # exit 1
#   clusterctl preempt --add 1 --like ash -f sample-clusters/preempt-gang.yaml
agents:
  - {id: ash, resources: {cpus: 4}}
  - {id: birch, resources: {cpus: 4}}
  - {id: cedar, resources: {cpus: 4}}
jobs:
  - {id: ring, resources: {cpus: 4}, priority: 50, pending: 3, gang: true}
  - {id: batch, resources: {cpus: 4}, priority: 1}
  - {id: db, resources: {cpus: 4}, priority: 100}
claims:
  - {id: batch.0, job: batch, agent: ash}
  - {id: batch.1, job: batch, agent: birch}
  - {id: db.0, job: db, agent: cedar}
