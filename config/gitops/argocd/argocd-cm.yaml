# A patch for Argo CD's ConfigMap. Without it, a broken NFD counts as Healthy. See docs/gitops.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.nfd.kubernetes.io_NodeFeatureDiscovery: |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local ready = conditions.Ready
    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return { status = "Progressing", message = "Waiting for the operator to see this spec" }
    end

    -- The condition Degraded is not read: it includes faults that pass by themselves.
    local health = "Progressing"
    if obj.metadata.deletionTimestamp == nil then
      if ready.status == "True" then
        health = "Healthy"
      elseif conditions.Stalled ~= nil and conditions.Stalled.status == "True" then
        health = "Degraded"
      elseif ready.reason == "Paused" then
        health = "Suspended"
      end
    end
    return { status = health, message = ready.reason .. ": " .. (ready.message or "") }
