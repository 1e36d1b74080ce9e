#!lua
-- The consumers and plans that were set through the admin API.
--
-- KEYS[1] is a hash of their JSON by `consumer:NAME` and `plan:NAME`, and of `epoch` and `sequence`.
-- KEYS[2] is a sorted set of the same names, erased ones too, scored by the sequence of their last change.
local values, changes = KEYS[1], KEYS[2]
local action = ARGV[1]
local PAGE_NAMES, PAGE_BYTES = 500, 1e6

if action == 'get' then return redis.call('HGET', values, ARGV[2]) end

local head = redis.call('HMGET', values, 'epoch', 'sequence')
local epoch, sequence = tonumber(head[1]) or 0, tonumber(head[2]) or 0

if action == 'put' then
  local name, json = ARGV[2], ARGV[3]
  local existed = redis.call('HEXISTS', values, name)
  if not json and existed == 0 then return 0 end

  -- From the clock, so that a sequence does not come again after a flush or a failover.
  local clock = redis.call('TIME')
  sequence = math.max(sequence + 1, clock[1] * 1e6 + clock[2])
  if epoch == 0 then
    epoch = sequence
    redis.call('DEL', changes)
  end
  redis.call('ZADD', changes, string.format('%d', sequence), name)
  redis.call('HSET', values, 'epoch', string.format('%d', epoch), 'sequence', string.format('%d', sequence))
  if json then redis.call('HSET', values, name, json) else redis.call('HDEL', values, name) end
  return existed
end

-- A page of changes: restart, more, the next cursor's epoch and sequence, and then names and values in turn.
local read_epoch, read_to = tonumber(ARGV[2]), tonumber(ARGV[3])
local restart = read_epoch ~= 0 and (read_epoch ~= epoch or read_to > sequence)
if restart then read_to = 0 end
local page = {restart and 1 or 0, 0, epoch, sequence}
if read_to == sequence then return page end

local found = redis.call('ZRANGEBYSCORE', changes, string.format('(%d', read_to), '+inf', 'WITHSCORES',
                         'LIMIT', 0, PAGE_NAMES)
local bytes = 0
for i = 1, #found, 2 do
  local json = redis.call('HGET', values, found[i])
  page[i + 4], page[i + 5], page[4] = found[i], json, tonumber(found[i + 1])
  bytes = bytes + (json and #json or 0)
  if bytes > PAGE_BYTES then break end
end
page[2] = page[4] < sequence and 1 or 0
return page
