-- sliding_log: a list of a head and then the entries, oldest first. The twin of src/limit/log.cpp.
local numbers, now = ...
local call, read, pack = redis.call, struct.unpack, struct.pack
local count, seconds = read('<I5I4', numbers)
local period = seconds * 1e6

local HEAD, HEAD_SIZE = '<BI5I7I7I4', 24 -- version, used, oldest, newest, seconds
local ENTRY, ENTRY_SIZE = '<I7I5', 12 -- at, cost
local MAX_USED = 2 ^ 40 - 1
-- A script blocks Redis, so a request drops no more entries than this unless it needs their room.
local TRIM_STEP = 1000
local LONGEST_RUN = 250 -- Of requests that cost 1 and are decided as one.

-- Calls visit(at, cost) for the entries in turn, from either end, until it returns true. Says whether it did.
local function scan(state, backwards, visit)
  local index, size = backwards and 1 or state.first, 2
  while true do
    local chunk
    if backwards then
      chunk = call('LRANGE', state.key, 1 - index - size, -index)
    else
      chunk = call('LRANGE', state.key, index, index + size - 1)
    end
    for i = 1, #chunk do
      local entry = chunk[backwards and #chunk + 1 - i or i]
      if #entry ~= ENTRY_SIZE then
        state.damaged = true
        return true
      end
      if visit(read(ENTRY, entry)) then return true end
    end
    if #chunk < size then return false end
    index, size = index + size, math.min(size * 4, 512)
  end
end

local function trim(state, horizon, wanted)
  if state.used == 0 or state.oldest > horizon then return end
  state.changed = true
  local dropped = 0
  local some_stay = state.newest > horizon and scan(state, false, function(at, cost)
    state.oldest = at
    if at > horizon or dropped >= TRIM_STEP and count - state.used >= wanted then return true end
    state.used, dropped = state.used - cost, dropped + 1
  end)
  if some_stay and state.used > 0 then
    state.first = state.first + dropped
  else
    state.used, state.first = 0, call('LLEN', state.key)
  end
end

local function open(key, state, deleted)
  if type(state) ~= 'table' then
    local head = not deleted and redis.pcall('LINDEX', key, '0')
    local version, used, oldest, newest, old_seconds = 1, 0, 0, 0, seconds
    if type(head) == 'table' or head and #head < HEAD_SIZE then return nil end
    if head then version, used, oldest, newest, old_seconds = read(HEAD, head) end
    if version ~= 1 or newest >= 2 ^ 52 then return nil end
    -- `first` is the index of the oldest entry that has not left, or zero while there is no list.
    state = {key = key, first = head and 1 or 0, used = used, oldest = oldest, newest = newest,
             seconds = old_seconds, changed = false, save = false}
  end
  if state.seconds ~= seconds then
    trim(state, now - math.min(state.seconds, seconds) * 1e6, LONGEST_RUN)
    state.seconds, state.changed = seconds, true
  end
  return state
end

local function head_of(state)
  return pack(HEAD, 1, state.used, state.oldest, state.newest, seconds)
end

local function spend(state, amount, time)
  amount = math.min(amount, MAX_USED - state.used)
  if amount == 0 then return end
  if state.used == 0 then state.oldest, state.newest = time, time end
  if time > state.newest then state.newest = time end
  state.used, state.changed = state.used + amount, true
  local entry = pack(ENTRY, state.newest, amount)
  if state.first > 0 then
    call('RPUSH', state.key, entry)
  else
    call('RPUSH', state.key, head_of(state), entry)
    state.first = 1
  end
end

local function refund(state, amount, receipt)
  if state.used == 0 or receipt.at <= now - period or receipt.at < state.oldest then return end
  local entry = pack(ENTRY, receipt.at, receipt.cost)
  local index = call('LPOS', state.key, entry, 'RANK', '-1')
  if not index or index < state.first then return end

  state.used, state.changed = math.max(state.used - amount, 0), true
  if amount < receipt.cost then
    call('LSET', state.key, index, pack(ENTRY, receipt.at, receipt.cost - amount))
  else
    call('LREM', state.key, '-1', entry)
    if state.used > 0 and receipt.at == state.newest then
      scan(state, true, function(at)
        state.newest = at
        return true
      end)
    end
  end
end

-- The total, the newest entry's time and, if `amount` does not fit, that of the entry that must leave.
local function show(state, amount)
  local excess, kept, blocking = state.used + amount - count, count - amount, state.newest
  if excess > 0 and kept >= 0 then
    local backwards = excess > kept
    local left = backwards and kept + 1 or excess
    scan(state, backwards, function(at, cost)
      blocking, left = at, left - cost
      return left <= 0
    end)
  end
  return pack('<I5I7I7', state.used, state.newest, blocking)
end

local function save(key, state)
  if state.used == 0 then return call('DEL', key) end
  -- The last entry that has left stays, to be overwritten by the head.
  if state.first > 1 then call('LTRIM', key, state.first - 1, '-1') end
  call('LSET', key, '0', head_of(state))
  call('EXPIREAT', key, string.format('%d', (state.newest + period) / 1e6 + 1))
end

return function(key, value, amount, decide, deleted)
  local state = open(key, value, deleted)
  if state then trim(state, now - period, math.max(amount, LONGEST_RUN)) end
  if not state or state.damaged then return decide() end

  local added, time, receipt = decide(count - state.used)
  if added > 0 then
    spend(state, added, time)
  elseif added < 0 then
    refund(state, -added, receipt)
  end
  state.save = save
  return show(state, amount), nil, nil, state
end
