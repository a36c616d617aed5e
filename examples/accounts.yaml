# A faculty with two groups, and a partner. When all have jobs waiting, the partner gets a quarter of
# the cluster, and climate gets twice as much of the rest as materials.
apiVersion: berth.dev/v1alpha1
kind: Account
metadata:
  name: science
spec:
  shares: 3
---
apiVersion: berth.dev/v1alpha1
kind: Account
metadata:
  name: climate
spec:
  parent: science
  namespaces: [climate]
  shares: 2
---
apiVersion: berth.dev/v1alpha1
kind: Account
metadata:
  name: materials
spec:
  parent: science
  namespaces: [materials]
  caps:
    max: {cpu: 2000}
---
apiVersion: berth.dev/v1alpha1
kind: Account
metadata:
  name: partner
spec:
  namespaces: [partner]
  budget: {coreHours: 100000, period: Quarter}
