apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: bad-backref-order
spec:
  rules:
    - name: rdma ready
      labels:
        net.example.com/rdma: "true"
      matchFeatures:
        - feature: rule.matched
          matchExpressions:
            rdma-card: {op: IsTrue}
    - name: rdma card
      vars:
        rdma-card: "true"
      matchFeatures:
        - feature: pci.device
          matchExpressions:
            vendor: {op: In, value: ["15b3"]}
