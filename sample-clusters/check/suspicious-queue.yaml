# A YuniKorn queues.yaml that is accepted, with a property that would have no effect.
#
#   clusterctl check -f sample-clusters/check/suspicious-queue.yaml
partitions:
  - name: default
    queues:
      - name: root
        queues:
          - name: ads
            properties: {application.sort.policy: fiar}
