# Only our own CRD. The operator creates those in nfd/ itself, when a resource needs them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - nodefeaturediscoveries.nfd.kubernetes.io.yaml
