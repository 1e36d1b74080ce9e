-- token_bucket and leaky_bucket. The twin of src/limit/bucket.cpp.
local numbers, now, muldiv = ...
local read, pack = struct.unpack, struct.pack
local count, seconds, ceiling, ceiling_part, queue_level, settles = read('<I5I4I5I6I5B', numbers)

local function drain(used, remainder, elapsed, rate_count, rate_period)
  if elapsed <= 0 then return used, remainder end
  local tokens, rest = muldiv(elapsed, rate_count, rate_period)
  rest = rest + remainder
  if rest >= rate_period then tokens, rest = tokens + 1, rest - rate_period end
  if tokens >= used then return 0, 0 end
  return used - tokens, rest
end

-- When the bucket is empty, plus up to half of the time until then: the same second serves many charges.
local function expiry_of(used, remainder, at)
  local FOREVER = 36500 * 86400
  if used == 0 then return 0 end
  local left, step = (used * seconds - remainder / 1e6) / count, 1
  if left > FOREVER then left = FOREVER end
  if left >= 4 then step = left / math.frexp(left) / 4 end
  local empty = (at + 2) / 1e6 + left
  return empty - empty % step + step
end

return function(_, value, _, decide)
  local FORMAT, SIZE = '<BI5I6I7I5I4', 28 -- version, used, remainder, at, count, seconds; then perhaps born
  local MAX_USED, MAX_SECONDS = 2 ^ 40 - 1, 366 * 86400
  local period = seconds * 1e6

  local used, remainder, at, born, changed, old_expiry = 0, 0, now, 0, false, nil
  if value then
    local size = #value
    if size < SIZE then return decide() end
    local version, old_count, old_seconds
    version, used, remainder, at, old_count, old_seconds = read(FORMAT, value)
    local old_period = old_seconds * 1e6
    if version ~= 1 or remainder >= old_period or at >= 2 ^ 52 then return decide() end
    if settles == 1 and used > 0 and size >= SIZE + 7 then born = read('<I7', value, SIZE + 1) end

    local elapsed = now - at
    if old_count ~= count or old_seconds ~= seconds then
      if old_count == 0 or old_seconds > MAX_SECONDS then return decide() end
      if old_count / old_period > count / period then
        used, remainder = drain(used, remainder, elapsed, old_count, old_period)
        elapsed = 0
      end
      remainder = muldiv(remainder, period, old_period)
      changed = true
    elseif size == SIZE + 7 * settles then
      old_expiry = expiry_of(used, remainder, at)
    end
    used, remainder = drain(used, remainder, elapsed, count, period)
    if at < now then at = now end
  end

  local added, _, receipt = decide(ceiling - used + (remainder + ceiling_part >= period and 1 or 0))
  if added > 0 then
    if used == 0 then born = at end
    used = used + added
    if used > MAX_USED then used = MAX_USED end
  elseif added < 0 and receipt.at >= born then
    local left, part = drain(receipt.used, receipt.remainder, at - receipt.at, count, period)
    -- A turn in a queue goes back only if the request never took it and nobody has queued behind it.
    if receipt.used <= queue_level or receipt.undo and left == used then
      if left > -added then left, part = -added, 0 end
      used, remainder = used - left, remainder - part
      if remainder < 0 then used, remainder = used + 1, remainder + period end
      if used <= 0 then used, remainder = 0, 0 end
    end
  end

  local text = pack(FORMAT, 1, used, remainder, at, count, seconds)
  if settles == 1 then text = text .. pack('<I7', born) end
  if added > 0 or changed or receipt then return text, expiry_of(used, remainder, at), old_expiry end
  return text
end
