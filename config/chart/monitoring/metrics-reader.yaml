# Bind this to the service account of whoever scrapes the operator.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nfd-operator-metrics-reader
  labels:
    app.kubernetes.io/name: nfd-operator
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
