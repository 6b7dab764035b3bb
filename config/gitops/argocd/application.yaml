# Set repoURL to your copy of this repository, and the image to your build.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: nfd
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/nfd-operator.git
    targetRevision: main
    path: config/gitops/argocd
    kustomize:
      images:
        - localhost/nfd-operator=registry.example.com/nfd-operator
  destination:
    server: https://kubernetes.default.svc
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
