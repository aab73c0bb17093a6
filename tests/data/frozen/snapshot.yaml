version: 1
now: 2026-03-02T09:00:00.000000001Z
scheduler: mesos
agents:
  - id: a1
    machine: m1
    resources: {cpus: 16, mem: 64Gi, disk: 1T, gpus: 2, ports: "[1-1024, 31000-32000]"}
    labels: {zone: a, gen: 4}
    taints: [gpu=yes:NoSchedule]
    max_claims: 110
    attach_limits: {ebs: 25}
    reservations: {eng: {cpus: 4}}
    retirement: 1h30m
    vacate: 600
    ranks: {web: 1.5}
    address: 10.0.0.1
  - {id: a2, resources: {cpus: 8, mem: 32768}, state: cordoned, unmodelled: [START]}
pools:
  - {id: workers, select: "zone in (a,b),!spot", max: 5}
roles:
  - {id: eng/ml, weight: 2.5, guarantee: {cpus: 8}, limit: {cpus: 32}}
frameworks:
  - {id: spark, role: eng/ml, suppressed: true}
jobs:
  - id: web
    workload: shop/web
    framework: spark
    resources: {cpus: 500m, mem: 530M, ports: 1}
    priority: -10
    preemptible: false
    preempts: false
    pending: 2
    submitted: 2026-03-02
    gang: true
    labels: {app: web}
    require: {zone: [a, b]}
    where: [gen>3, 'model="A 100"']
    tolerations: [gpu, "*:NoExecute"]
    max_per: {machine: 1}
    affinity: [{per: zone, jobs: [web]}]
    anti_affinity: [{match: app=db}, {per: zone, match: ""}]
    spread: [{per: zone, max_skew: 2, min_domains: 2, honor_labels: false, honor_taints: true}]
    host_ports: [80, "10.0.0.1:53/UDP", "[::1]:443"]
    volumes: [{id: shared, driver: nfs}]
    on_drain: finish
    local_data: true
    safe_to_evict: false
    runtime: 90s
    startup: 0.5s
    grace: 2 minutes
    unmodelled: ["self: a claim"]
budgets:
  - {id: web, jobs: [web], max_unavailable: 25%, expected: 4, evict_unhealthy: always}
claims:
  - id: web.0
    job: web
    agent: a1
    started: 2026-03-01T10:00:00+02:00
    healthy: false
    phase: starting
    resources: {cpus: 1, ports: [31000-31000]}
    require: {}
    volumes: [{id: data, where: zone=a, driver: ebs}]
    rank: 2
offers:
  - {id: o1, framework: spark, agent: a1, resources: {cpus: 1}}
inverse_offers:
  - {id: i1, framework: spark, agent: a1, unavailability: {start: 2026-03-03, duration: 1h}}
maintenance:
  - {id: w1, machines: [m1], unavailability: {start: 2026-03-03, duration: 1h}}
