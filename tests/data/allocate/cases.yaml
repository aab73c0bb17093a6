# Small clusters whose allocation is worked out by arithmetic. A case may expect:
#   order    the jobs, as they are served      placed   the agents that each job gets
#   waiting  job: [instances, reason]          says     text in a message, a fix or a warning
#   shares   after, by role or framework       offers   [framework, agent, resources], in order
#   verdict  by default ok                     warnings their rules; by default none

the example of the DRF paper equalises dominant shares:
  cluster:
    agents: [{id: m, resources: {cpus: 9, mem: 18Gi}}]
    frameworks: [{id: A}, {id: B}]
    jobs:
      - {id: a, framework: A, resources: {cpus: 1, mem: 4Gi}, pending: 9}
      - {id: b, framework: B, resources: {cpus: 3, mem: 1Gi}, pending: 9}
  order: [a, b, a, b, a]
  shares: {A: 2/3, B: 2/3}
  waiting: {a: [6, capacity], b: [7, capacity]}

weights divide shares:
  cluster:
    agents: [{id: m, resources: {cpus: 100, mem: 100}}]
    roles: [{id: a}, {id: b, weight: 2}, {id: c}, {id: d, weight: 10}]
    jobs:
      - {id: a, role: a, resources: {cpus: 5, mem: 5}, pending: 1}
      - {id: b, role: b, resources: {cpus: 6, mem: 6}, pending: 1}
      - {id: c, role: c, resources: {cpus: 4, mem: 4}, pending: 1}
      - {id: d, role: d, resources: {cpus: 10, mem: 20}, pending: 1}
    claims:
      - {id: a.0, job: a, agent: m}
      - {id: b.0, job: b, agent: m}
      - {id: c.0, job: c, agent: m}
      - {id: d.0, job: d, agent: m}
  order: [d, b, c, a]

equal shares go by fewest allocations and then by name:
  cluster:
    agents: [{id: m, resources: {cpus: 100, mem: 100}}]
    roles: [{id: e}, {id: d}, {id: c}, {id: b}, {id: a}]
    jobs:
      - {id: e, role: e, resources: &three {cpus: 3, mem: 3}, pending: 1}
      - {id: d, role: d, resources: {cpus: 1.5, mem: 1.5}, pending: 1}
      - {id: c, role: c, resources: {cpus: 1, mem: 1}, pending: 1}
      - {id: b, role: b, resources: *three, pending: 1}
      - {id: a, role: a, resources: *three, pending: 1}
    claims:
      - {id: a.0, job: a, agent: m}
      - {id: b.0, job: b, agent: m}
      - {id: c.0, job: c, agent: m}
      - {id: c.1, job: c, agent: m}
      - {id: c.2, job: c, agent: m}
      - {id: d.0, job: d, agent: m}
      - {id: d.1, job: d, agent: m}
      - {id: e.0, job: e, agent: m}
  order: [a, b, e, d, c]

a parent's share is the sum of its subroles':
  cluster: &tree
    agents: [{id: m, resources: {cpus: 100, mem: 100}}]
    roles: [{id: a}, {id: b/c}, {id: b/d}]
    jobs:
      - {id: a, role: a, resources: &speck {cpus: 0.1, mem: 0.1}, pending: 1}
      - {id: c, role: b/c, resources: *speck, pending: 1}
      - {id: d, role: b/d, resources: *speck, pending: 1}
    claims:
      - {id: a.0, job: a, agent: m, resources: {cpus: 6, mem: 6}}
      - &c {id: c.0, job: c, agent: m, resources: {cpus: 4, mem: 4}}
      - &d {id: d.0, job: d, agent: m, resources: {cpus: 3, mem: 3}}
  order: [a, d, c]

a role that passes a parent's share comes after all its subroles:
  cluster:
    <<: *tree
    claims: [{id: a.0, job: a, agent: m, resources: {cpus: 8, mem: 8}}, *c, *d]
  order: [d, c, a]

shares that floats would call equal are told apart:
  cluster:
    agents: [{id: m, resources: {things: "400000000000000000"}}]
    frameworks: [{id: A}, {id: B}]
    jobs:
      - {id: a, framework: A, resources: {things: 1}, pending: 1}
      - {id: b, framework: B, resources: {things: 1}, pending: 1}
    claims:
      - {id: a.0, job: a, agent: m, resources: {things: "100000000000000000.001"}}
      - {id: b.0, job: b, agent: m, resources: {things: "100000000000000000"}}
  order: [b, a]

tenths add up exactly:
  cluster:
    agents: [{id: m, resources: {cpus: 0.3}}]
    jobs:
      - {id: a, resources: {cpus: 0.1}, pending: 1}
      - {id: b, resources: {cpus: 0.2}, pending: 1}
  order: [a, b]

priority and then file order decide inside a framework:
  cluster:
    agents: [&four {id: m, resources: {cpus: 4}}]
    jobs:
      - {id: z, resources: &one {cpus: 1}, pending: 2}
      - {id: a, resources: *one, pending: 2}
      - {id: top, resources: *one, priority: 1, pending: 1}
  order: [top, z, z, a]
  waiting: {a: [1, capacity]}
  says: [free 1 cpus on m]

a guarantee in a subrole comes before a lower share elsewhere:
  cluster:
    agents: [*four]
    roles: [{id: a}, {id: z/q, guarantee: {cpus: 3}}]
    jobs:
      - {id: a, role: a, resources: *one, pending: 4}
      - {id: q, role: z/q, resources: *one, pending: 4}
  order: [q, q, q, a]
  waiting: {a: [3, capacity], q: [1, capacity]}

an unused guarantee keeps room idle:
  cluster:
    agents: [*four]
    roles: [{id: q, guarantee: {cpus: 3}}]
    jobs: [{id: a, resources: *one, pending: 4}]
  waiting: {a: [3, guarantee]}
  says: [1 cpus that is kept for the guarantee of q]

guarantees beyond the cluster are a warning:
  cluster:
    agents: [*four]
    roles: [{id: p, guarantee: {cpus: 3}}, {id: q, guarantee: {cpus: 3}}, {id: q/x, guarantee: *one}]
    jobs:
      - {id: p, role: p, resources: *one, pending: 3}
      - {id: q, role: q, resources: *one, pending: 3}
  order: [p, q, p, q]
  waiting: {p: [1, capacity], q: [1, capacity]}
  warnings: [guarantees]
  says: [exceed the cluster by 2 cpus]

a parent's limit binds its subroles together:
  cluster:
    agents: [*four]
    roles: [{id: eng, limit: {cpus: 3}}, {id: eng/a}, {id: eng/b}]
    jobs:
      - {id: a, role: eng/a, resources: *one, pending: 2}
      - {id: b, role: eng/b, resources: *one, pending: 2}
  order: [a, b, a]
  waiting: {b: [1, limit]}
  says: [it holds 3 of 3 cpus, raise the limit of eng to 4 cpus]

a job that is over its limit and fits nowhere is told both:
  cluster:
    agents: [*four]
    roles: [{id: r, limit: {gpus: 0}}]
    jobs:
      - {id: gpu, role: r, resources: {gpus: 1}, pending: 1}
      - {id: cpu, role: r, resources: *one, pending: 1}
  order: [cpu]
  waiting: {gpu: [1, limit]}
  says: [over its limit, "even empty, a matching agent has at most 0 gpus"]

a reservation serves its role and those below it:
  cluster:
    agents: [{id: m, resources: {cpus: 4}, reservations: {eng: {cpus: 3}}}]
    roles: [{id: a}, {id: eng/ml}]
    jobs:
      - {id: a, role: a, resources: *one, pending: 2}
      - {id: ml, role: eng/ml, resources: *one, pending: 2}
  order: [a, ml, ml]
  waiting: {a: [1, reservation]}

a reservation can be used while all other room is kept for a guarantee:
  cluster:
    agents:
      - {id: plain, resources: {cpus: 2}}
      - {id: own, resources: {cpus: 2}, reservations: {r: {cpus: 2}}}
    roles: [{id: q, guarantee: {cpus: 2}}, {id: r}]
    jobs: [{id: r, role: r, resources: *one, pending: 3}]
  placed: {r: [own, own]}
  waiting: {r: [1, guarantee]}

an idle reservation meets its role's guarantee:
  cluster:
    agents: [{id: m, resources: {cpus: 4}, reservations: {q: {cpus: 2}}}]
    roles: [{id: q, guarantee: {cpus: 2}}]
    jobs: [{id: a, resources: *one, pending: 2}]
  order: [a, a]

a search for a gang's places that runs out is no proof:
  flags: [--require-all, --effort, "0"]
  cluster: &apart
    agents:
      - {id: a, resources: {cpus: 2}, labels: {zone: a}}
      - {id: b, resources: {cpus: 2}, labels: {zone: b}}
    jobs: [&ring {id: ring, resources: *one, gang: true, pending: 3, affinity: [{per: zone}]}]
  verdict: undecided
  waiting: {ring: [3, unknown]}

a gang that must stay together and fits no zone fails:
  flags: [--require-all]
  cluster: *apart
  verdict: fail
  waiting: {ring: [3, gang]}

a gang that must stay together finds the zone that holds it:
  cluster:
    agents:
      - {id: small, resources: {cpus: 2}, labels: {zone: a}}
      - {id: large, resources: {cpus: 3}, labels: {zone: b}}
    jobs: [*ring]
  placed: {ring: [large, large, large]}

a gang that does not fit whole takes nothing:
  cluster:
    agents: [*four]
    jobs:
      - {id: ring, resources: {cpus: 2}, gang: true, pending: 3}
      - {id: pair, resources: {cpus: 2}, gang: true, pending: 2}
  order: [pair, pair]
  waiting: {ring: [3, capacity]}

a gang is told how many of it would fit:
  cluster:
    agents: [*four]
    jobs: [{id: ring, resources: {cpus: 2}, gang: true, pending: 3}]
  waiting: {ring: [3, gang]}
  says: [shrink the gang to 2]

work that must run beside other work follows it:
  cluster:
    agents: [*four]
    jobs:
      - {id: cache, resources: *one, priority: 1, pending: 1, affinity: [{jobs: [web]}]}
      - {id: web, resources: *one, pending: 1}
  order: [web, cache]

cordoned and down agents get nothing:
  cluster:
    agents:
      - {id: a, resources: *one, state: cordoned}
      - {id: b, resources: *one, state: down}
    jobs: [{id: j, resources: *one, pending: 1}]
  waiting: {j: [1, no-match]}

only work that would run into a window is kept off its machine:
  cluster:
    now: 2026-03-02T09:00:00Z
    agents: [*four]
    maintenance: [{id: w, machines: [m], unavailability: {start: 2026-03-02T10:00:00Z}}]
    jobs:
      - {id: long, resources: *one, runtime: 61m, pending: 1}
      - {id: short, resources: *one, runtime: 60m, pending: 1}
      - {id: service, resources: *one, pending: 1}
  order: [short, service]
  waiting: {long: [1, maintenance]}

an unknown fit is never a placement:
  flags: [--require-all]
  cluster:
    agents: [*four]
    jobs: [{id: j, resources: *one, pending: 1, unmodelled: [a device claim]}]
  verdict: undecided
  waiting: {j: [1, unknown]}
  says: [it may fit m, a device claim]

an outstanding offer holds its room and its ports:
  cluster:
    agents: [{id: m, resources: {cpus: 4, ports: 80-89}}]
    frameworks: [{id: f}]
    offers: [{id: o1, framework: f, agent: m, resources: {cpus: 3, ports: 80-81}}]
    jobs:
      - {id: web, resources: {cpus: 1, ports: 80-80}, pending: 1}
      - {id: large, resources: {cpus: 2}, pending: 1}
  waiting: {web: [1, offered], large: [1, offered]}
  says: [rescind or decline o1]

small work that overtakes a large job is a warning:
  cluster:
    agents: [{id: ash, resources: {cpus: 4}}]
    jobs:
      - {id: old, resources: *one, preemptible: false}
      - {id: big, resources: {cpus: 4}, priority: 10, pending: 1}
      - {id: small, resources: *one, priority: 1, pending: 5}
    claims:
      - {id: old.0, job: old, agent: ash}
      - {id: old.1, job: old, agent: ash}
      - {id: old.2, job: old, agent: ash}
  order: [small]
  waiting: {big: [1, capacity], small: [4, capacity]}
  warnings: [overtaken]
  says: [big (priority 10) was overtaken by 1 instance, reserve an agent such as ash]

a job that could never run is not overtaken:
  cluster:
    agents: [*four]
    jobs:
      - {id: big, resources: {cpus: 5}, priority: 10, pending: 1}
      - {id: small, resources: *one, pending: 1}
  waiting: {big: [1, too-large]}

fragmentation is told from shortage, with the move that cures it:
  flags: [--require-all]
  cluster:
    agents: [{id: ash, resources: {gpus: 4}}, {id: birch, resources: {gpus: 4}}]
    jobs: [{id: fit, resources: {gpus: 2}, pending: 1}, {id: old}]
    claims:
      - {id: three, job: old, agent: ash, resources: {gpus: 3}}
      - {id: two, job: old, agent: birch, resources: {gpus: 2}}
      - {id: one, job: old, agent: birch, resources: {gpus: 1}}
  verdict: fail
  waiting: {fit: [1, fragmentation]}
  says: ["2 gpus free in total, but at most 1 gpus on one agent", move one to ash]

pack keeps work without gpus off gpu machines while others have room:
  cluster: &mixed
    agents:
      - {id: gpu, resources: {cpus: 4, gpus: 1}}
      - {id: a, resources: {cpus: 2}}
      - {id: b, resources: {cpus: 2}}
    jobs: [{id: j, resources: *one, pending: 5}]
  placed: {j: [a, a, b, b, gpu]}

spread takes the emptiest agent:
  flags: [--strategy, spread]
  cluster: *mixed
  placed: {j: [gpu, a, b, gpu, gpu]}

pack leaves an agent to the work that can run nowhere else:
  cluster:
    agents: [{id: ssd, resources: *one, labels: {disk: ssd}}, {id: plain, resources: *one}]
    jobs:
      - {id: any, resources: *one, pending: 1}
      - {id: picky, resources: *one, require: {disk: [ssd]}, pending: 1}
  placed: {any: [plain], picky: [ssd]}

an offer stops at a limit, and the rest goes to the next role:
  flags: [--offers]
  cluster:
    agents:
      - {id: a1, resources: &node {cpus: 2, mem: 1024, disk: 1024}}
      - {id: a2, resources: *node}
    roles: [{id: q, limit: &half {cpus: 1, mem: 512, disk: 512}}, {id: other}]
    frameworks: [{id: fq, role: q}, {id: fn, role: other}]
    offers: [{id: o1, framework: fn, agent: a1, resources: *node}]
  offers: [[fq, a2, *half], [fn, a2, *half]]

offers leave the guarantee of a role with no framework idle:
  flags: [--offers]
  cluster:
    agents: [{id: a1, resources: &pair {cpus: 2, mem: 1024}}, {id: a2, resources: *pair}]
    roles: [{id: q, guarantee: {cpus: 3, mem: 1536}}, {id: other}]
    frameworks: [{id: f, role: other}]
  offers: [[f, a1, {cpus: 1, mem: 512}]]

a role under its guarantee is offered first:
  flags: [--offers]
  cluster:
    agents: [{id: a1, resources: *pair}, {id: a2, resources: *pair}]
    roles: [{id: a}, {id: q, guarantee: *pair}]
    frameworks: [{id: fa, role: a}, {id: fq, role: q}]
  offers: [[fq, a1, *pair], [fa, a2, *pair]]

a reservation is offered only to its role:
  flags: [--offers]
  cluster:
    agents: [{id: m, resources: {cpus: 4}, reservations: {r: {cpus: 3}}}]
    roles: [{id: a}, {id: r}]
    frameworks: [{id: fa, role: a}, {id: fr, role: r}]
  offers: [[fa, m, {cpus: 1}], [fr, m, {cpus: 3}]]

offers are of what declared demand leaves, and skip crumbs and closed agents:
  flags: [--offers]
  cluster:
    agents:
      - *four
      - {id: crumb, resources: {cpus: 0.009, mem: 31}}
      - {id: closed, resources: *one, state: cordoned}
    frameworks: [{id: asks}, {id: quiet, suppressed: true}, {id: takes}]
    jobs: [{id: j, framework: asks, resources: *one, pending: 1}]
  order: [j]
  offers: [[takes, m, {cpus: 3}]]

serving in turn can strand work that other agents would hold:
  cluster: &jigsaw
    agents: &five_and_four [{id: a, resources: {cpus: 5}}, {id: b, resources: {cpus: 4}}]
    jobs:
      - &job_of_three {id: three, resources: {cpus: 3}, pending: 1}
      - &job_of_two {id: two, resources: {cpus: 2}, pending: 1}
      - &job_of_four {id: four, resources: {cpus: 4}, pending: 1}
  flags: [--strategy, spread]
  waiting: {four: [1, fragmentation]}

requiring all searches for those agents:
  cluster: *jigsaw
  flags: [--strategy, spread, --require-all]
  placed: {three: [a], two: [a], four: [b]}
  warnings: [order]
  says: ["! it all fits only on well-chosen agents", four would be left waiting]

requiring all is undecided when that search may not run:
  cluster: *jigsaw
  flags: [--strategy, spread, --require-all, --effort, "0"]
  verdict: undecided
  waiting: {four: [1, fragmentation]}
  says: [neither found nor ruled out]

that search keeps work clear of windows:
  cluster:
    agents: *five_and_four
    jobs: [*job_of_three, *job_of_two, {<<: *job_of_four, runtime: 2h}]
    maintenance: [{id: w, machines: [b], unavailability: {start: "1970-01-01T01:00:00Z"}}]
  flags: [--strategy, spread, --require-all]
  verdict: fail
  waiting: {four: [1, fragmentation]}
  says: [No choice of agents lets it all start]

that search keeps the room of a guarantee idle:
  cluster:
    agents: *five_and_four
    roles: [{id: idle, guarantee: {cpus: 1}}]
    jobs: [*job_of_three, *job_of_two, *job_of_four]
  flags: [--strategy, spread, --require-all]
  verdict: fail
  waiting: {four: [1, fragmentation]}

a stranded job is no proof if an earlier one might fit elsewhere:
  cluster:
    agents:
      - {id: a, resources: {cpus: 4}}
      - {id: b, resources: {cpus: 3}, unmodelled: [a start rule]}
    jobs: [*job_of_three, *job_of_four]
  flags: [--require-all]
  verdict: undecided
  waiting: {four: [1, fragmentation]}

a sibling leaves enough of the parent's limit for a guarantee:
  cluster:
    agents: [{id: m, resources: {cpus: 100}}]
    roles: &siblings
      - {id: eng, limit: {cpus: 8}}
      - {id: eng/ml, guarantee: {cpus: 3}}
      - {id: eng/ci}
    jobs: [{id: build, role: eng/ci, resources: *one, pending: 8}]
  placed: {build: [m, m, m, m, m]}
  waiting: {build: [3, guarantee]}
  says: [of the limit of eng that is kept for the guarantee of eng/ml]

so does an offer:
  cluster:
    agents: [{id: m, resources: {cpus: 100}}]
    roles: *siblings
    frameworks: [{id: f, role: eng/ci}]
  flags: [--offers]
  offers: [[f, m, {cpus: 5}]]

a move that a budget forbids is not offered as a fix:
  cluster:
    agents: [{id: ash, resources: {gpus: 2}}, {id: birch, resources: {gpus: 2}}]
    jobs: [{id: fit, resources: {gpus: 2}, pending: 1}, {id: old, resources: {gpus: 1}}]
    claims: [{id: x, job: old, agent: ash}, {id: y, job: old, agent: birch}]
    budgets: [{id: old, jobs: [old], max_unavailable: 0}]
  waiting: {fit: [1, fragmentation]}
  says: ["Fix: free 1 gpus on ash"]

a gang with no room at all is not told that room for one will do:
  cluster:
    agents: [{id: m, resources: *one}]
    jobs: [{id: ring, resources: {cpus: 2}, gang: true, pending: 3}]
  waiting: {ring: [3, too-large]}
  says: [all 3 must start together, for the first of the 3]

jobs that wait for the same cause share an entry:
  cluster:
    agents: [{id: m, resources: *one}]
    jobs: [*job_of_two, {<<: *job_of_two, id: twin}]
  waiting: {two: [1, too-large], twin: [1, too-large]}
  says: ["two and twin, 2 instances (too-large)"]
