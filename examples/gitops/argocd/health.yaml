# Teaches Argo CD what an HpcJob's status means:
#   kubectl patch configmap argocd-cm --namespace argocd --patch-file health.yaml
data:
  resource.customizations.health.berth.dev_HpcJob: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for Berth to see it."}
    end
    local ends = {Succeeded = "Healthy", Failed = "Degraded", Cancelled = "Degraded"}
    local unfinished = status.reason == "Suspended" and "Suspended" or "Progressing"
    return {status = ends[status.phase] or unfinished, message = status.message}
