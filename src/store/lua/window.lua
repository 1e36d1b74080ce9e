-- fixed_window, sliding_window and quota. The twin of src/limit/window.cpp.
local numbers, now, muldiv, keep = ...
local read, pack = struct.unpack, struct.pack
local count, seconds, slides, edges_at = read('<I5I4B', numbers)
local period = seconds * 1e6

local FORMAT, SIZE = '<BI5I5I7I7I7I7', 39 -- version, used, previous, start, end, at, born
local MAX_USED = 2 ^ 40 - 1

local start, finish
if period > 0 then
  start = now - now % period
  finish = start + period
else
  -- Lua has no time zones: the caller names three calendar periods, and this clock picks one.
  local edges = {read('<I7I7I7I7', numbers, edges_at)}
  for i = 1, 3 do
    if edges[i] <= now and now < edges[i + 1] then start, finish = edges[i], edges[i + 1] end
  end
  if not start then return {wrong_day = true} end
end

local function fresh_at(state)
  if state.used == 0 then return state.previous == 0 and 0 or state.finish end
  return state.finish + slides * (state.finish - state.start)
end

local function advance(state)
  if slides == 0 then state.previous = 0 end
  local in_use = state.used > 0 or state.previous > 0
  if in_use and (now < state.start or state.start == start and state.finish == finish) then return end

  local live = now < fresh_at(state)
  if live and state.at >= start then
    if state.start > start then state.used = math.min(state.used + state.previous, MAX_USED) end
    state.previous = 0
  elseif live and slides == 1 and state.at >= start - period then
    state.used, state.previous, state.at = 0, state.used, start
  else
    state.used, state.previous, state.at, state.born = 0, 0, start, 0
  end
  state.start, state.finish, state.changed = start, finish, in_use
end

local rule = {}

function rule.open(_, value)
  local version, used, previous, from, to, at, born = 1, 0, 0, start, finish, start, 0
  if value then
    if #value < SIZE then return nil end
    version, used, previous, from, to, at, born = read(FORMAT, value)
  end
  if version ~= 1 or to <= from or to - from >= 2 ^ 45 or to >= 2 ^ 52 then return nil end
  local state = {rule = rule, changed = false, used = used, previous = previous, start = from, finish = to,
                 at = at, born = born}
  advance(state)
  return state
end

function rule.room(state)
  if state.previous == 0 then return count - state.used end
  local overlap = state.finish - (now > state.start and now or state.start)
  local weight, rest = muldiv(overlap, state.previous, state.finish - state.start)
  return count - state.used - weight - (rest > 0 and 1 or 0)
end

function rule.spend(state, amount, time)
  if time < now and time < state.start then return end -- Admitted during an outage, in a window that is over.
  if time > state.at then state.at = time end
  if state.used == 0 and state.previous == 0 then state.born = state.at end
  local used = state.used + amount
  state.used, state.changed = used < MAX_USED and used or MAX_USED, true
end

function rule.refund(state, amount, receipt)
  if receipt.at < state.born or receipt.at < 2 * state.start - state.finish then return end
  local charged = receipt.at >= state.start and 'used' or 'previous'
  state[charged], state.changed = math.max(state[charged] - amount, 0), true
end

function rule.show(state)
  return pack(FORMAT, 1, state.used, state.previous, state.start, state.finish, state.at, state.born)
end

function rule.save(key, state, value)
  keep(key, value, fresh_at(state))
end

return rule
