apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: nightly, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example/site.git
    path: examples/gitops/base
  destination: {server: "https://kubernetes.default.svc"}
  syncPolicy:
    automated: {prune: true}
