# A standby on another node, and a budget that keeps one of the two through a drain.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - budget.yaml
patches:
  - path: standby.yaml
