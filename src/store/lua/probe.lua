#!lua
-- Says whether this server would run a batch, without writing anything. The first line makes Redis refuse
-- it wherever it refuses writes. The reply is the time, in microseconds.
local key = KEYS[1]
if key then
  local commands = {
    {'MGET'}, {'SET', ''}, {'SETRANGE', '0', ''}, {'DEL'}, {'EXPIREAT', '0'},
    {'LINDEX', '0'}, {'LRANGE', '0', '0'}, {'LLEN'}, {'LPOS', ''}, {'RPUSH', ''}, {'LSET', '0', ''},
    {'LREM', '0', ''}, {'LTRIM', '0', '0'},
    {'ZADD', '0', ''}, {'ZCOUNT', '0', '0'}, {'ZREMRANGEBYSCORE', '0', '0'},
  }
  for _, command in ipairs(commands) do
    if not redis.acl_check_cmd(command[1], key, unpack(command, 2)) then
      return redis.error_reply('NOPERM this user may not run ' .. command[1] .. ' on ' .. key)
    end
  end
end
for _, command in ipairs({{'TIME'}, {'EVALSHA', '', '0'}}) do
  if not redis.acl_check_cmd(unpack(command)) then
    return redis.error_reply('NOPERM this user may not run ' .. command[1])
  end
end

local clock = redis.call('TIME')
return clock[1] * 1e6 + clock[2]
