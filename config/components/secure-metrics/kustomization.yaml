# Use this in place of the component `monitoring`, which it includes. See docs/monitoring.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../monitoring
resources:
  - metrics-reader.yaml
  - service.yaml
  - service-monitor.yaml
patches:
  - target: {kind: Deployment, name: nfd-controller-manager}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --metrics-secure}
  # A PodMonitor cannot send Prometheus' own token.
  - patch: |
      $patch: delete
      apiVersion: monitoring.coreos.com/v1
      kind: PodMonitor
      metadata: {name: nfd-operator, namespace: node-feature-discovery-operator}
