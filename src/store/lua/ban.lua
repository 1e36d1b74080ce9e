-- A ban, and the charges that are not yet settled and so earn none. The twin of Ban in src/limit/state.cpp.
local numbers, now = ...
local length, patience = struct.unpack('<I6I6', numbers)

return function(_, value, _, decide)
  local FORMAT, SIZE = '<BI7I7I5I7', 27 -- version, since, until, used, used_until
  local MAX_USED, UNDO_PATIENCE = 2 ^ 40 - 1, 10e6

  local since, ends, used, used_until = 0, 0, 0, 0
  if value then
    if #value < SIZE then return decide() end
    local version
    version, since, ends, used, used_until = struct.unpack(FORMAT, value)
    if version ~= 1 or ends >= 2 ^ 52 or used_until >= 2 ^ 52 then return decide() end
    ends = math.min(ends, since + length)
    if now >= used_until then used = 0 end
  end

  local added, _, receipt, shortfall = decide(now < ends and -1 or MAX_USED)
  local changed = receipt
  -- A charge comes with a receipt if another call may yet refuse its request. Until then it is not settled.
  if added > 0 and (patience > 0 or receipt) then
    used, changed = math.min(used + added, MAX_USED), true
    used_until = now + (patience > 0 and patience or UNDO_PATIENCE)
  elseif added < 0 then
    used = math.max(used + added, 0)
  elseif shortfall and now >= ends and shortfall > used then
    since, ends, changed = now, now + length, true
  end

  local text = struct.pack(FORMAT, 1, since, ends, used, used_until)
  if changed then return text, math.ceil((used > 0 and math.max(ends, used_until) or ends) / 1e6) end
  return text
end
