apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: bad-unknown-feature
spec:
  rules:
    - name: north rack
      labels:
        site.example.com/rack: r1
      matchFeatures:
        - feature: node.labels
          matchExpressions:
            kubernetes.io/hostname: {op: InRegexp, value: ["^north-"]}
