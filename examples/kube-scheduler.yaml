# A configuration for kube-scheduler's --config that has it ask Berth about each pod.
# Put in the address of the Service berth-extender, and your scheduler's kubeconfig.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
extenders:
  - urlPrefix: http://10.96.0.20/extender
    filterVerb: filter
    prioritizeVerb: prioritize
    # Enough to outweigh kube-scheduler's own liking for empty nodes.
    weight: 10
    nodeCacheCapable: true
    httpTimeout: 2s
    # Pods are still scheduled while Berth is down.
    ignorable: true
