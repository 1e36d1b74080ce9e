-- fixed_window, sliding_window and quota. The twin of src/limit/window.cpp.
local numbers, now, muldiv = ...
local read, pack = struct.unpack, struct.pack
local count, seconds, slides, edges_at = read('<I5I4B', numbers)
local period = seconds * 1e6

-- The window that holds now.
local this_start, this_finish
if period > 0 then
  this_start = now - now % period
  this_finish = this_start + period
else
  -- Lua has no time zones: the caller names three calendar periods, and this clock picks one.
  local edges = {read('<I7I7I7I7', numbers, edges_at)}
  for i = 1, 3 do
    if edges[i] <= now and now < edges[i + 1] then this_start, this_finish = edges[i], edges[i + 1] end
  end
end

local function fresh_at(used, previous, start, finish)
  if used == 0 then return previous == 0 and 0 or finish end
  return finish + slides * (finish - start)
end

local function expiry_of(fresh)
  return (fresh - fresh % 1e6) / 1e6 + 1
end

return function(_, value, _, decide)
  local FORMAT, SIZE = '<BI5I5I7I7I7I7', 39 -- version, used, previous, start, end, at, born
  local MAX_USED = 2 ^ 40 - 1
  if not this_start then return decide(nil, true) end

  local used, previous, start, finish, at, born = 0, 0, this_start, this_finish, this_start, 0
  local changed, old_expiry = false, nil
  if value then
    if #value < SIZE then return decide() end
    local version
    version, used, previous, start, finish, at, born = read(FORMAT, value)
    if version ~= 1 or finish <= start or finish - start >= 2 ^ 45 or finish >= 2 ^ 52 then return decide() end

    if slides == 0 then previous = 0 end
    local fresh, in_use = fresh_at(used, previous, start, finish), used > 0 or previous > 0
    -- A fixed window expires sooner, and only `previous` shows that a sliding one wrote the value.
    if #value == SIZE and in_use and (slides == 0 or previous > 0) then old_expiry = expiry_of(fresh) end

    if not (in_use and (now < start or start == this_start and finish == this_finish)) then
      if now < fresh and at >= this_start then
        if start > this_start then used = math.min(used + previous, MAX_USED) end
        previous = 0
      elseif now < fresh and slides == 1 and at >= this_start - period then
        used, previous, at = 0, used, this_start
      else
        used, previous, at, born = 0, 0, this_start, 0
      end
      start, finish, changed = this_start, this_finish, in_use
    end
  end

  local room = count - used
  if previous > 0 then
    local weight, rest = muldiv(finish - (now > start and now or start), previous, finish - start)
    room = room - weight - (rest > 0 and 1 or 0)
  end

  local added, time, receipt = decide(room)
  -- An earlier time is of what was admitted during an outage, perhaps in a window that is over.
  if added > 0 and (time >= now or time >= start) then
    if time > at then at = time end
    if used == 0 and previous == 0 then born = at end
    used = used + added
    if used > MAX_USED then used = MAX_USED end
  elseif added < 0 and receipt.at >= born then
    if receipt.at >= start then
      used = math.max(used + added, 0)
    elseif receipt.at >= 2 * start - finish then
      previous = math.max(previous + added, 0)
    end
  end

  local text = pack(FORMAT, 1, used, previous, start, finish, at, born)
  if added > 0 or changed or receipt then
    return text, expiry_of(fresh_at(used, previous, start, finish)), old_expiry
  end
  return text
end
