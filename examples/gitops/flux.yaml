# Flux applies the folder from a GitRepository named site, and is ready once its jobs have succeeded.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: nightly, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: site}
  path: ./examples/gitops/base
  interval: 10m
  prune: true
  wait: true
  timeout: 3h
