# What application.yaml syncs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
  - ../resource
patches:
  # A later wave is created after the operator, and deleted before it.
  - target:
      kind: NodeFeatureDiscovery
    patch: |
      - op: add
        path: /metadata/annotations
        value:
          argocd.argoproj.io/sync-wave: "1"
