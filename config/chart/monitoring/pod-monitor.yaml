# Scrapes the operator. NFD's own pods are scraped through the resource's spec.podMonitor.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: nfd-operator
  namespace: node-feature-discovery-operator
  labels:
    app.kubernetes.io/name: nfd-operator
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nfd-operator
  podMetricsEndpoints:
    - port: metrics
      interval: 30s
