# A patch for Argo CD's own ConfigMap. Do not `kubectl apply` it, which would drop the other settings.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.config.nodeconfig.dev_ClusterConfig: &health |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    -- Until the reconciler has seen this generation, the conditions describe an older spec.
    local ready = conditions.Ready
    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "waiting for the nodeconfig reconciler to see this spec"}
    end

    -- Neither ready nor on its way: held, failed, or rolled out with a node blocked or failing.
    local health = "Degraded"
    if ready.status == "True" then
      health = "Healthy"
    elseif ready.reason == "Paused" or ready.reason == "WaitingForApproval" then
      health = "Suspended"
    elseif conditions.Reconciling ~= nil and conditions.Reconciling.status == "True" then
      health = "Progressing"
    end
    local result = {status = health, message = ready.reason .. ": " .. (ready.message or "")}

    -- Argo CD 3.6 shows this in place of "Pending deletion". Older versions do not get here.
    if obj.metadata.deletionTimestamp ~= nil then
      result.deletionMessage = (health == "Degraded" and "deletion is stalled: " or "deleting: ") .. result.message
    end
    return result
  resource.customizations.health.config.nodeconfig.dev_ComponentPolicy: *health
  resource.customizations.health.config.nodeconfig.dev_MaintenancePolicy: *health
