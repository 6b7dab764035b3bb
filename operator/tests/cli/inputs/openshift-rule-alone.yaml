apiVersion: nfd.openshift.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: cards, namespace: openshift-nfd}
spec:
  rules:
    - name: card
      labels: {card: "true"}
      matchFeatures:
        - feature: pci.device
          matchExpressions: {vendor: {op: In, value: ["8086"]}}
