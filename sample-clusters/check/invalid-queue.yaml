# A YuniKorn queues.yaml that would be refused: `ads` is guaranteed more than it may have.
#
#   clusterctl check -f sample-clusters/check/invalid-queue.yaml  # exit 1
partitions:
  - name: default
    queues:
      - name: root
        queues:
          - name: ads
            resources: {guaranteed: {vcore: 9}, max: {vcore: 8}}
