# A queues.yaml with four mistakes. YuniKorn would name the first; `check` names them all.
#
#   clusterctl check -f sample-clusters/yunikorn-queues-broken.yaml  # exit 1
partitions:
  - name: default
    placementrules:
      - {name: fixed, value: root.eng.trainng}
    queues:
      - name: root
        submitACL: "*"
        queues:
          - name: eng
            resources:
              max: {vcore: 40, memory: 1.5Ti}
            queues:
              - name: training
                resources:
                  max: {vcore: 64}
