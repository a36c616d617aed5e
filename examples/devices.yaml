# Two tasks, each with a GPU of at least 40 GiB from Dynamic Resource Allocation.
# It needs Kubernetes 1.34. Put your driver's class and domain in place of gpu.example.com.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: large-gpu
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.example.com
            selectors:
              - cel:
                  expression: device.capacity["gpu.example.com"].memory.compareTo(quantity("40Gi")) >= 0
---
apiVersion: berth.dev/v1alpha1
kind: HpcJob
metadata:
  name: train
spec:
  image: busybox
  command: [sleep, "60"]
  tasks: 2
  walltime: 1h
  template:
    spec:
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: large-gpu}
