-- in_flight: a sorted set of leases, scored by the millisecond at which each lapses.
--
-- Leases are removed last of all, since a script that empties a key of a moving slot may not touch it again.
local numbers, now = ...
local call = redis.call
local count, lease_time = struct.unpack('<I5I6', numbers)
local now_text = string.format('%d', now / 1e3)
local after_now = '(' .. now_text
local lapse_text = string.format('%d', (now + lease_time) / 1e3)
local expiry_text = string.format('%d', (now + lease_time) / 1e6 + 1)

local function save(key)
  call('EXPIREAT', key, expiry_text)
  call('ZREMRANGEBYSCORE', key, '-inf', now_text)
end

return function(key, state, _, decide, deleted)
  if type(state) ~= 'table' then
    local used = deleted and 0 or redis.pcall('ZCOUNT', key, after_now, '+inf')
    if type(used) == 'table' then return decide() end
    state = {save = save, used = used, changed = false}
  end

  local added, _, receipt = decide(count - state.used)
  if added > 0 then -- Renews the lease if it is there, even if it has lapsed.
    local is_new = call('ZADD', key, lapse_text, receipt.lease) == 1
    state.used, state.changed = is_new and state.used + 1 or call('ZCOUNT', key, after_now, '+inf'), true
  elseif added < 0 then -- Makes the lease lapse now.
    state.used, state.changed = state.used - call('ZADD', key, 'XX', 'LT', 'CH', now_text, receipt.lease), true
  end
  return struct.pack('<I5', state.used), nil, nil, state
end
