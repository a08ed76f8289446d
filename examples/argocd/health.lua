-- Argo CD's health check for every kind of rediskube.io. It needs none of Lua's optional libraries.

---@class Condition
---@field type string
---@field status "True"|"False"
---@field reason string
---@field message string

---@class Resource
---@field metadata { generation: integer }
---@field status? { observedGeneration?: integer, conditions?: Condition[] }

---@class Health
---@field status "Healthy"|"Progressing"|"Degraded"|"Suspended"
---@field message string

---@param resource Resource
---@return Health
local function health(resource)
  local status = resource.status
  if status == nil or status.observedGeneration ~= resource.metadata.generation then
    return { status = "Progressing", message = "The controller has not read this generation yet." }
  end

  ---@type table<string, Condition?>
  local conditions = {}
  for _, condition in ipairs(status.conditions or {}) do
    conditions[condition.type] = condition
  end
  local synced, ready = conditions.Synced, conditions.Ready
  local reconciling, stalled = conditions.Reconciling, conditions.Stalled
  local is_ready = ready ~= nil and ready.status == "True"

  if synced ~= nil and synced.reason == "ReconcilePaused" then
    return { status = "Suspended", message = "It is paused." }
  end
  if stalled ~= nil and stalled.status == "True" then
    local only_waits = is_ready and stalled.reason == "AwaitingApproval"
    return { status = only_waits and "Suspended" or "Degraded", message = stalled.message }
  end
  if reconciling ~= nil and reconciling.status == "True" then
    return { status = "Progressing", message = reconciling.message }
  end
  if is_ready then
    return { status = "Healthy", message = "It is ready, and matches its manifest." }
  end
  if ready ~= nil and ready.reason == "Unavailable" then
    return { status = "Degraded", message = "It is unavailable." }
  end
  return { status = "Progressing", message = "It is not ready." }
end

-- Argo CD puts the resource into the global `obj`.
-- selene: allow(undefined_variable)
return health(obj --[[@as Resource]])
