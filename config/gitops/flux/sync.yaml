# Set the url to your copy of this repository, and the image to your build. See docs/gitops.md.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: nfd-operator
  namespace: flux-system
spec:
  interval: 10m
  url: https://git.example.com/nfd-operator.git
  ref:
    branch: main
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: nfd-operator
  namespace: flux-system
spec:
  interval: 1h
  sourceRef:
    kind: GitRepository
    name: nfd-operator
  path: config/default
  images:
    - name: localhost/nfd-operator
      newName: registry.example.com/nfd-operator
  prune: true
  wait: true
  timeout: 5m
---
# What needs NFD's labels, such as a GPU operator, depends on this one.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: nfd
  namespace: flux-system
spec:
  interval: 1h
  dependsOn:
    - name: nfd-operator
  sourceRef:
    kind: GitRepository
    name: nfd-operator
  path: config/gitops/resource
  prune: true
  wait: true
  # Must cover a whole rollout.
  timeout: 30m
