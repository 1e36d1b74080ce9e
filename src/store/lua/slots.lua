-- in_flight: a sorted set of leases, scored by the millisecond at which each lapses.
local numbers, now, _, _, expiry = ...
local call = redis.call
local count, lease_time = struct.unpack('<I5I6', numbers)
local now_text = string.format('%d', now / 1e3)
local lapse_text = string.format('%d', (now + lease_time) / 1e3)

local rule = {leased = true}

function rule.open(key, _, state)
  if not state then
    if type(redis.pcall('ZREMRANGEBYSCORE', key, '-inf', now_text)) == 'table' then return nil end
    state = {rule = rule, key = key, used = call('ZCARD', key), changed = false}
  end
  state.rule = rule
  return state
end

function rule.room(state)
  return count - state.used
end

-- Renews the lease if it is there.
function rule.spend(state, _, _, lease)
  state.used, state.changed = state.used + call('ZADD', state.key, lapse_text, lease), true
end

function rule.refund(state, _, receipt)
  state.used = state.used - call('ZREM', state.key, receipt.lease)
end

function rule.show(state)
  return struct.pack('<I5', state.used)
end

function rule.save(key)
  call('EXPIREAT', key, expiry(now + lease_time))
end

return rule
