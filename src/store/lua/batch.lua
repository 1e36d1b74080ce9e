-- Decides a batch of requests at one instant. Each key is read once and written once.
--
-- ARGV[1] is packed, as src/store/batch.cpp writes it: a head, the rules, and then the items, each of
-- which names a key and a rule. The reply is the time, an outcome per item, and each item's state.
--
-- Every other file makes a rule of one shape from its packed numbers. A rule's functions mirror those of
-- include/penstock/limit/state.hpp, and a state that they alter is marked as `changed`.
local arithmetic, shapes = ...

local ADMIT, SETTLE, UNDO, ADD, ACCUSE, RESET = 1, 2, 3, 4, 5, 6 -- Any other only reads.
local DAMAGED, WRONG_DAY = 255, 254

local KEYS, call, read, floor = KEYS, redis.call, struct.unpack, math.floor
local packed = ARGV[1]
local now, read_only, rule_count, at = read('<I7BH', packed)
if now == 0 then
  local clock = call('TIME')
  now = clock[1] * 1e6 + clock[2]
end

-- Expiries are rounded up to a second, so most keys of a batch share the text of theirs.
local second_texts = {}
local function expiry(time)
  local second = floor(time / 1e6) + 1
  local text = second_texts[second]
  if not text then
    text = string.format('%d', second)
    second_texts[second] = text
  end
  return text
end

local function keep(key, value, fresh_at)
  if fresh_at > now then
    call('SET', key, value, 'EXAT', expiry(fresh_at))
  else
    call('DEL', key)
  end
end

local muldiv = arithmetic()
local rules = {}
for i = 1, rule_count do
  local shape, shadow, numbers
  shape, shadow, numbers, at = read('<c1BBc0', packed, at)
  rules[i] = shapes[shape](numbers, now, muldiv, keep, expiry)
  rules[i].shadow = shadow == 1
end

local values = call('MGET', unpack(KEYS))
local states, changes, outcomes, shown = {}, {}, {}, {}
local outcome_count, shown_count = 0, 0

local function amend(op, rule, state, amount)
  local final, time, used, remainder, lease
  final, time, used, remainder, lease, at = read('<I5I7I5I6c8', packed, at)
  if not state then return end
  if op == SETTLE then state.changed = true end
  if op == ADD then
    rule.spend(state, final, time < now and time or now, lease)
  elseif op == ACCUSE then
    rule.accuse(state, final)
  elseif op == SETTLE and final > amount then
    rule.spend(state, final - amount, now)
  elseif op == SETTLE or op == UNDO then
    rule.refund(state, amount - final, {
      cost = amount, at = time, used = used, remainder = remainder, lease = lease, undo = op == UNDO})
  end
end

-- The items of the request being read, and how many more requests like it would fit.
local held, amounts, rooms, leases = {}, {}, {}, {}
local size, fitting, fault = 0, 255, nil

local last = #packed
while at <= last do
  -- `times` is zero until the last item of a request, and then says how many such requests follow each other.
  local op, times, k, r, amount
  op, times, k, r, amount, at = read('<BBHHI5', packed, at)
  local rule, state = rules[r], states[k]
  if op == RESET then
    call('DEL', KEYS[k])
    state, values[k], states[k], changes[k] = nil, false, nil, nil
  end
  if rule.wrong_day then
    states[k], state, fault = nil, nil, WRONG_DAY
  elseif not state or state.rule ~= rule then
    state = rule.open(KEYS[k], values[k], state)
    states[k] = state
  end

  size = size + 1
  if op ~= ADMIT then
    fitting = 0
    amend(op, rule, state, amount)
  elseif rule.leased then
    leases[size], at = read('c8', packed, at)
  end
  held[size], amounts[size] = k, amount
  if state then
    local room = rule.room(state, amount)
    rooms[size] = room
    if state.damaged then fault = DAMAGED end
    if room < amount * fitting and not rule.shadow then
      fitting = room < amount and 0 or floor(room / amount)
    end
  else
    fault = fault or DAMAGED
  end

  if times > 0 then
    if fitting < times then times = fitting end
    for i = 1, size do
      k, amount = held[i], amounts[i]
      state = states[k]
      local outcome = fault or 0
      if state then
        rule = state.rule
        if not fault and op == ADMIT then
          if times > 0 and rooms[i] >= amount then
            outcome = times
            if amount > 0 then rule.spend(state, amount * times, now, leases[i]) end
          elseif rule.accuse and i > 1 then -- A ban follows its counter.
            rule.accuse(state, amount - rooms[i - 1])
          end
        end
        local text = rule.show(state, amount)
        if state.changed then values[k], changes[k] = text, state end
        if not fault then
          shown_count = shown_count + 1
          shown[shown_count] = text
        end
      end
      outcome_count = outcome_count + 1
      outcomes[outcome_count] = outcome
    end
    size, fitting, fault = 0, 255, nil
  end
end

if read_only == 0 then
  for k, state in pairs(changes) do state.rule.save(KEYS[k], state, values[k]) end
end

return struct.pack('<I7', now) .. string.char(unpack(outcomes)) .. table.concat(shown)
