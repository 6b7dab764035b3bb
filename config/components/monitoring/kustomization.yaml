# Needs the Prometheus Operator's CRDs. See docs/monitoring.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - pod-monitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: nfd-operator-dashboard
    namespace: node-feature-discovery-operator
    files:
      # Grafana's sidecar puts the files of all dashboards in one directory.
      - nfd-operator.json=dashboard.json
    options:
      disableNameSuffixHash: true
      labels:
        app.kubernetes.io/name: nfd-operator
        grafana_dashboard: "1"
