# YuniKorn's queues, in the ConfigMap that holds them. Laid over a snapshot they become its roles.
#
#   clusterctl check -f sample-clusters/yunikorn-queues.yaml
#   clusterctl import sample-clusters/yunikorn-queues.yaml
apiVersion: v1
kind: ConfigMap
metadata: {name: yunikorn-configs, namespace: yunikorn}
data:
  queues.yaml: |
    partitions:
      - name: default
        placementrules:
          - name: provided
          - {name: fixed, value: root.tenants.batch}
        queues:
          - name: root
            queues:
              - name: tenants
                submitacl: "*"
                properties: {preemption.policy: fence, preemption.delay: 10s}
                queues:
                  - name: web
                    resources: {guaranteed: {vcore: 6, memory: 12Gi}}
                  - name: batch
                    resources:
                      guaranteed: {vcore: 2, memory: 4Gi}
                      max: {vcore: 8, memory: 32Gi}
