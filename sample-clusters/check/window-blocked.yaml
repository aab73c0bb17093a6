# Any one machine can be drained, but the two windows overlap for an hour, and cedar cannot hold
# all three replicas.
#
#   clusterctl check -f sample-clusters/check/window-blocked.yaml  # exit 1
now: 2026-03-02T09:00:00Z
agents:
  - {id: ash, resources: {cpus: 4}, labels: {zone: east}}
  - {id: birch, resources: {cpus: 4}, labels: {zone: west}}
  - {id: cedar, resources: {cpus: 4}, labels: {zone: north}}
jobs:
  - {id: web, resources: {cpus: 2}}
claims:
  - {id: web.0, job: web, agent: ash}
  - {id: web.1, job: web, agent: birch}
  - {id: web.2, job: web, agent: cedar}
maintenance:
  - {id: kernel, machines: [ash], unavailability: {start: 2026-03-07T22:00:00Z, duration: 2h}}
  - {id: disks, machines: [birch], unavailability: {start: 2026-03-07T23:00:00Z, duration: 2h}}

# As an overlay, this would clear the finding.
x-near-miss:
  maintenance: [{id: disks, unavailability: {start: 2026-03-08T00:00:00Z, duration: 2h}}]
