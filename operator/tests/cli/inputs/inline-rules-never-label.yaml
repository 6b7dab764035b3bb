apiVersion: nfd.kubernetes.io/v1
kind: NodeFeatureDiscovery
metadata: {name: nfd, namespace: nfd}
spec:
  workerConfig:
    configData: |
      sources:
        custom:
          - name: no such feature
            labels: {rack: r1}
            matchFeatures:
              - feature: node.labels
                matchExpressions: {zone: {op: Exists}}
          - name: id in capitals
            labels: {card: "true"}
            matchFeatures:
              - feature: pci.device
                matchExpressions: {vendor: {op: In, value: ["10DE"]}}
          - name: denied namespace
            labels: {node-role.kubernetes.io/gpu: "true"}
          - name: value with a space
            labels: {model: "Big Box"}
          - name: range without end
            labelsTemplate: "{{ range .pci.device }}card-{{ .device }}=true"
            matchFeatures:
              - feature: pci.device
                matchExpressions: {vendor: {op: Exists}}
