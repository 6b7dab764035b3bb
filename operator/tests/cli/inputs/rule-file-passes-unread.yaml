apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: stick
  rules:
    - name: stick
      labels: {stick: "true"}
