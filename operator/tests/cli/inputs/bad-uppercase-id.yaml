apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: bad-uppercase-id
spec:
  rules:
    - name: serial bridge
      labels:
        radio.feature.node.kubernetes.io/bridge: "true"
      matchFeatures:
        - feature: usb.device
          matchExpressions:
            vendor: {op: In, value: ["10c4"]}
            device: {op: In, value: ["EA60"]}
