# Thirty 2 s jobs on two HTCondor slots. With the default worklives, two claims and two shadows
# run them all. A short claim worklife costs a claim and a shadow for every three jobs.
#
#   clusterctl simulate -f sample-clusters/worklife.yaml
#   clusterctl simulate -f sample-clusters/worklife.yaml --claim-worklife 5 --compare
scheduler: htcondor
agents:
  - {id: slot1, machine: node, resources: {cpus: 1}, max_claims: 1}
  - {id: slot2, machine: node, resources: {cpus: 1}, max_claims: 1}
jobs:
  - {id: sleep, resources: {cpus: 1}, runtime: 2s, pending: 30}
