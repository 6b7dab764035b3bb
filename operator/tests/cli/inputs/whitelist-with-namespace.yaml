apiVersion: nfd.kubernetes.io/v1
kind: NodeFeatureDiscovery
metadata: {name: nfd, namespace: nfd}
spec:
  workerConfig:
    configData: |
      core:
        labelWhiteList: "^feature.node.kubernetes.io/pci-"
