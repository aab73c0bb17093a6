# One configuration for each way to be refused: the rule, and words of the message.
# `queues` are the children of root, `partition` has further keys, and `file` is a whole file.
- {rule: syntax, says: "unknown key 'Resources'", queues: [{name: a, Resources: {}}]}
- {rule: syntax, says: "given twice", file: "partitions:\n- {name: a, name: b, queues: []}"}
- {rule: syntax, says: "no partition", file: "partitions: []"}
- {rule: syntax, says: "no `queues`", file: "partitions: [{name: default}]"}
- {rule: syntax, says: "must be a list", queues: [{name: a, queues: {name: b}}]}
- {rule: syntax, says: "expected keys", queues: [{name: a, resources: 5}]}
- {rule: syntax, says: "single value", queues: [{name: a, submitacl: [ann]}]}
- {rule: syntax, says: "neither true nor false", queues: [{name: a, parent: maybe}]}
- {rule: syntax, says: "not a count", queues: [{name: a, maxapplications: -1}]}
- {rule: name, says: "another partition", file: "partitions: [{name: A, queues: []}, {name: a, queues: []}]"}
- {rule: name, says: "a sibling", queues: [{name: Web}, {name: web}]}
- {rule: name, says: "not a valid queue name", queues: [{name: a.b}]}
- {rule: name, says: "not a valid queue name", queues: [{name: aaaaaaaaaabbbbbbbbbbccccccccccddddddddddeeeeeeeeeeffffffffff12345}]}
- {rule: name, says: "has no name", queues: [{parent: true}]}
- {rule: quantity, says: "'1.5'", queues: [{name: a, resources: {max: {vcore: 1.5}}}]}
- {rule: quantity, says: "'-1'", queues: [{name: a, resources: {max: {vcore: -1}}}]}
- {rule: quantity, says: "'1K'", queues: [{name: a, resources: {max: {memory: 1K}}}]}
- {rule: quantity, says: "'500m'", queues: [{name: a, resources: {max: {memory: 500m}}}]}
- {rule: quantity, says: "too large", queues: [{name: a, resources: {max: {memory: 8Ei}}}]}
- {rule: quantity, says: "too large", queues: [{name: a, resources: {max: {vcore: 10P}}}]}
- {rule: quantity, says: "no quantity", queues: [{name: a, resources: {max: {vcore: null}}}]}
- {rule: quantity, says: "'x'", queues: [{name: a, childtemplate: {resources: {max: {vcore: x}}}}]}
- {rule: resources, says: "root queue may not", file: "partitions: [{queues: [{name: root, resources: {max: {vcore: 1}}}]}]"}
- {rule: resources, says: "guarantee of 3 vcore is above its max of 2", queues: [{name: a, resources: {guaranteed: {vcore: 3}, max: {vcore: 2}}}]}
- rule: resources
  says: "max of 5 vcore is above the 4 vcore of root.a"
  queues: [{name: a, resources: {max: {vcore: 4}}, queues: [{name: b, queues: [{name: c, resources: {max: {vcore: 5}}}]}]}]
- rule: resources
  says: "guaranteed 5 vcore in all, above its guarantee of 4"
  queues:
    - name: a
      resources: {guaranteed: {vcore: 4}}
      queues:
        - {name: b, resources: {guaranteed: {vcore: 2}}}
        - {name: c, queues: [{name: d, resources: {guaranteed: {vcore: 3}}}]}
- rule: resources
  says: "guaranteed 6 vcore in all, above its max of 5"
  queues:
    - name: a
      resources: {max: {vcore: 5}}
      queues: [{name: b, resources: {guaranteed: {vcore: 3}}}, {name: c, resources: {guaranteed: {vcore: 3}}}]
- {rule: applications, says: "not set", queues: [{name: a, maxapplications: 2, queues: [{name: b}]}]}
- {rule: applications, says: "is 3", queues: [{name: a, maxapplications: 2, queues: [{name: b, maxapplications: 3}]}]}
- {rule: limit, says: "no user and no group", queues: [{name: a, limits: [{maxapplications: 1}]}]}
- {rule: limit, says: "caps nothing", queues: [{name: a, limits: [{users: [ann], maxresources: {vcore: 0}}]}]}
- {rule: limit, says: "not a valid user", queues: [{name: a, limits: [{users: ["9 lives"], maxapplications: 1}]}]}
- {rule: limit, says: "not a valid group", queues: [{name: a, limits: [{groups: [a@b], maxapplications: 1}]}]}
- {rule: limit, says: "two limits", queues: [{name: a, limits: [{users: [ann, ann], maxapplications: 1}]}]}
- {rule: limit, says: "comes after `*`", queues: [{name: a, limits: [{users: ["*", ann], maxapplications: 1}]}]}
- {rule: limit, says: "only group", queues: [{name: a, limits: [{groups: ["*"], maxapplications: 1}]}]}
- {rule: limit, says: "3 applications, above the 2 of its queue", queues: [{name: a, maxapplications: 2, limits: [{users: [ann], maxapplications: 3}]}]}
- {rule: limit, says: "3 vcore, above the 2 vcore of its queue", queues: [{name: a, resources: {max: {vcore: 2}}, limits: [{users: [ann], maxresources: {vcore: 3}}]}]}
- rule: limit
  says: "user ann allows 3 vcore, above the 2 vcore in root"
  partition: {limits: [{users: [ann], maxresources: {vcore: 2}}]}
  queues: [{name: a, limits: [{users: [ann], maxresources: {vcore: 3}}]}]
- rule: limit
  says: "user ann allows 3 applications, above the 2 in root"
  partition: {limits: [{users: ["*"], maxapplications: 2}]}
  queues: [{name: a, limits: [{users: [ann], maxapplications: 3}]}]
- rule: limit
  says: "differ from those of its root"
  file: "partitions: [{limits: [{users: [ann], maxapplications: 1}], queues: [{name: root, limits: [{users: [ann], maxapplications: 2}]}]}]"
- {rule: acl, says: "more than one space", queues: [{name: a, adminacl: "ann, bob ops"}]}
- {rule: node-policy, says: "unknown node policy", partition: {nodesortpolicy: {type: spread}}}
- {rule: node-policy, says: "not a weight", partition: {nodesortpolicy: {resourceweights: {vcore: -1}}}}
- {rule: placement, says: "unknown placement rule", partition: {placementrules: [{name: group}]}}
- {rule: placement, says: "needs a value", partition: {placementrules: [{name: user, parent: {name: tag}}]}}
- {rule: placement, says: "unknown filter type", partition: {placementrules: [{name: user, filter: {type: only}}]}}
- {rule: placement, says: "not a regular expression", partition: {placementrules: [{name: user, filter: {users: ["a(b"]}}]}}
- {rule: placement, says: "neither a name nor", partition: {placementrules: [{name: user, filter: {groups: ["a b"]}}]}}
- {rule: placement, says: "does not exist", partition: {placementrules: [{name: fixed, value: nowhere}]}}
- {rule: placement, says: "not a valid queue", partition: {placementrules: [{name: fixed, value: "a b", create: true}]}}
- {rule: placement, says: "not a leaf", queues: [{name: a, parent: true}], partition: {placementrules: [{name: fixed, value: root.a}]}}
- {rule: placement, says: "which is a leaf", queues: [{name: a}], partition: {placementrules: [{name: user, create: true, parent: {name: fixed, value: a}}]}}
- {rule: placement, says: "has a parent rule", queues: [{name: a}], partition: {placementrules: [{name: fixed, value: root.a, parent: {name: user}}]}}
