-- A ban, and the charges that are not yet settled and so earn none. The twin of Ban in src/limit/state.cpp.
local numbers, now, _, keep = ...
local length, patience = struct.unpack('<I6I6', numbers)

local FORMAT, SIZE = '<BI7I7I5I7', 27 -- version, since, until, used, used_until
local MAX_USED = 2 ^ 40 - 1

local rule = {}

function rule.open(_, value)
  local version, since, ends, used, used_until = 1, 0, 0, 0, 0
  if value then
    if #value < SIZE then return nil end
    version, since, ends, used, used_until = struct.unpack(FORMAT, value)
  end
  if version ~= 1 or ends >= 2 ^ 52 or used_until >= 2 ^ 52 then return nil end
  return {rule = rule, changed = false, since = since,
          ends = math.min(ends, since + length), used = now < used_until and used or 0, used_until = used_until}
end

function rule.room(state)
  return now < state.ends and -1 or MAX_USED
end

function rule.spend(state, amount)
  if patience == 0 then return end
  state.used, state.used_until, state.changed = math.min(state.used + amount, MAX_USED), now + patience, true
end

function rule.refund(state, amount)
  state.used, state.changed = math.max(state.used - amount, 0), true
end

function rule.accuse(state, shortfall)
  if now < state.ends or shortfall <= state.used then return end
  state.since, state.ends, state.changed = now, now + length, true
end

function rule.show(state)
  return struct.pack(FORMAT, 1, state.since, state.ends, state.used, state.used_until)
end

function rule.save(key, state, value)
  keep(key, value, state.used > 0 and math.max(state.ends, state.used_until) or state.ends)
end

return rule
