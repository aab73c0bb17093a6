# A Kubernetes dump that was taken without its pods. Every other rule would pass it.
#
#   clusterctl check -f sample-clusters/check/partial-dump.yaml
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: ash}
    status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
