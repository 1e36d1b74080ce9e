-- token_bucket and leaky_bucket. The twin of src/limit/bucket.cpp.
local numbers, now, muldiv, keep = ...
local read, pack = struct.unpack, struct.pack
local count, seconds, ceiling, ceiling_part, queue_level, settles = read('<I5I4I5I6I5B', numbers)
local period = seconds * 1e6

local FORMAT, SIZE = '<BI5I6I7I5I4', 28 -- version, used, remainder, at, count, seconds; then perhaps born
local MAX_USED, MAX_SECONDS, FOREVER = 2 ^ 40 - 1, 366 * 86400, 36500 * 86400e6

local function drain(used, remainder, elapsed, rate_count, rate_period)
  if elapsed <= 0 then return used, remainder end
  local tokens, rest = muldiv(elapsed, rate_count, rate_period)
  rest = rest + remainder
  if rest >= rate_period then tokens, rest = tokens + 1, rest - rate_period end
  if tokens >= used then return 0, 0 end
  return used - tokens, rest
end

local rule = {}

function rule.open(_, value)
  local used, remainder, at, born, changed = 0, 0, now, 0, false
  if value then
    if #value < SIZE then return nil end
    local version, old_count, old_seconds
    version, used, remainder, at, old_count, old_seconds = read(FORMAT, value)
    local old_period = old_seconds * 1e6
    if version ~= 1 or remainder >= old_period or at >= 2 ^ 52 then return nil end
    if settles == 1 and used > 0 and #value >= SIZE + 7 then born = read('<I7', value, SIZE + 1) end

    local elapsed = now - at
    if old_count ~= count or old_seconds ~= seconds then
      if old_count == 0 or old_seconds > MAX_SECONDS then return nil end
      if old_count / old_period > count / period then
        used, remainder = drain(used, remainder, elapsed, old_count, old_period)
        elapsed = 0
      end
      remainder = muldiv(remainder, period, old_period)
      changed = true
    end
    used, remainder = drain(used, remainder, elapsed, count, period)
    if at < now then at = now end
  end
  return {rule = rule, changed = changed, used = used, remainder = remainder, at = at, born = born}
end

function rule.room(state)
  return ceiling - state.used + (state.remainder + ceiling_part >= period and 1 or 0)
end

function rule.spend(state, amount)
  local used = state.used
  if used == 0 and settles == 1 then state.born = state.at end
  used = used + amount
  state.used, state.changed = used < MAX_USED and used or MAX_USED, true
end

function rule.refund(state, amount, receipt)
  if receipt.at < state.born then return end
  local used, remainder = drain(receipt.used, receipt.remainder, state.at - receipt.at, count, period)
  -- A turn in a queue goes back only if the request never took it and nobody has queued behind it.
  if receipt.used > queue_level and not (receipt.undo and used == state.used) then return end

  if used > amount then used, remainder = amount, 0 end
  used, remainder = state.used - used, state.remainder - remainder
  if remainder < 0 then used, remainder = used + 1, remainder + period end
  if used <= 0 then used, remainder = 0, 0 end
  state.used, state.remainder, state.changed = used, remainder, true
end

function rule.show(state)
  local value = pack(FORMAT, 1, state.used, state.remainder, state.at, count, seconds)
  if settles == 1 then value = value .. pack('<I7', state.born) end
  return value
end

function rule.save(key, state, value)
  local left = (state.used * period - state.remainder) / count
  keep(key, value, left > 0 and state.at + (left < FOREVER and left or FOREVER) + 2 or 0)
end

return rule
