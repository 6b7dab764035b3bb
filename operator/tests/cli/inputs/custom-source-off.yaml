apiVersion: nfd.kubernetes.io/v1
kind: NodeFeatureDiscovery
metadata: {name: nfd, namespace: nfd}
spec:
  workerConfig:
    configData: |
      core:
        labelSources: [pci, usb]
      sources:
        custom:
          - name: stick
            labels: {stick: "true"}
            matchFeatures:
              - feature: usb.device
                matchExpressions: {vendor: {op: In, value: ["10c4"]}}
