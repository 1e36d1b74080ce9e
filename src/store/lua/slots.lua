-- in_flight: a sorted set of leases, scored by the millisecond at which each lapses.
local numbers, now = ...
local call = redis.call
local count, lease_time = struct.unpack('<I5I6', numbers)
local now_text = string.format('%d', now / 1e3)
local lapse_text = string.format('%d', (now + lease_time) / 1e3)
local expiry_text = string.format('%d', (now + lease_time) / 1e6 + 1)

local function save(key)
  call('EXPIREAT', key, expiry_text)
end

return function(key, state, _, decide)
  if type(state) ~= 'table' then
    if type(redis.pcall('ZREMRANGEBYSCORE', key, '-inf', now_text)) == 'table' then return decide() end
    state = {save = save, used = call('ZCARD', key), changed = false}
  end

  local added, _, receipt = decide(count - state.used)
  if added > 0 then -- Renews the lease if it is there.
    state.used, state.changed = state.used + call('ZADD', key, lapse_text, receipt.lease), true
  elseif added < 0 then
    state.used = state.used - call('ZREM', key, receipt.lease)
  end
  return struct.pack('<I5', state.used), nil, nil, state
end
