apiVersion: berth.dev/v1alpha1
kind: NodeClass
metadata: {name: a}
spec: {nodeSelector: {matchLabels: {pool: a}}}
---
apiVersion: berth.dev/v1alpha1
kind: NodeClass
metadata: {name: b}
spec: {nodeSelector: {matchLabels: {pool: b}}}
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata: {name: a}
spec: {nodeClasses: [a], quota: {cpu: 64}}
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata: {name: b}
spec: {nodeClasses: [b]}
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata: {name: routed}
spec: {routeTo: [a, b], maxPriority: 5}
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata: {name: plain}
spec: {maxPriority: 5}
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata: {name: scavenger}
spec: {priority: -1, preemptible: {}}
---
apiVersion: berth.dev/v1alpha1
kind: License
metadata: {name: solver}
spec: {count: 8}
---
apiVersion: berth.dev/v1alpha1
kind: Account
metadata: {name: physics}
spec: {namespaces: [physics], shares: 2}
