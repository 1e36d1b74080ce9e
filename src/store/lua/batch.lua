-- Decides a batch of requests at one instant. Each key is read once and written once.
--
-- ARGV[1] is packed, as src/store/batch.cpp writes it: a head, the rules, and then the items, each of
-- which names a key and a rule. The reply is the time, an outcome per item, and each item's state.
--
-- Every other file makes a rule of one shape from its packed numbers. A rule is a function of
-- (key, value, amount, decide). It brings the value up to now, tells `decide` the room that is left, applies
-- the change that it gets back, and returns the state as text. While it waits in `decide`, the other limits
-- of the request have their say, so no state needs a table: to allocate is most of what a script costs.
--
-- After the text, a rule whose key is a string returns the second at which that expires, if it has changed,
-- and the second at which it would have, if that is known. Any other rule returns nil, nil and a table with
-- `save`, which stands for the value until the batch is done with the key. It must not read its key if
-- a fifth argument says that it was just deleted: in a moving slot, Redis would fail the script.
local shape_named, muldiv = ...

local KEYS, call, read = KEYS, redis.call, struct.unpack
local packed = ARGV[1]
local now, read_only, rule_count, at = read('<I7BH', packed)
if now == 0 then
  local clock = call('TIME')
  now = clock[1] * 1e6 + clock[2]
end

local rules = {false}
for i = 1, rule_count do
  local shape, numbers
  shape, numbers, at = read('<c1Bc0', packed, at)
  rules[i] = shape_named(shape)(numbers, now, muldiv)
end

local values = call('MGET', unpack(KEYS))
-- There is an item or more for each key, so a copy of KEYS is a table that need hardly grow.
local outcomes, shown, count = {unpack(KEYS)}, {unpack(KEYS)}, 0
local unwritten = {}
local last_expiry, last_expiry_text

-- Of the item being read. `times` is zero until the last item of a request, and then says how many such
-- requests follow each other.
local op, times, shadow, amount, receipt
-- Of its request: how many like it fit, why none does, and what the item before this one lacks.
local fitting, fault, shortfall
local take_item

-- Takes the room, or nil if the key cannot be used. Returns what to add, which is negative for a refund; the
-- time of that; the receipt, if any; and for a ban, the shortfall of its counter.
local function decide(room, is_wrong_day)
  local ADMIT, SETTLE, UNDO, ADD, ACCUSE = 1, 2, 3, 4, 5 -- Any other changes nothing.
  local DAMAGED, WRONG_DAY = 255, 254
  local number, wanted, own_receipt, accusation = count, amount, receipt, shortfall

  if not room then
    fault = is_wrong_day and WRONG_DAY or fault or DAMAGED
  elseif op ~= ADMIT then
    outcomes[number] = 0
    if op == SETTLE or op == UNDO then
      receipt.undo = op == UNDO
      return receipt.final - wanted, now, receipt
    end
    if op == ADD then return receipt.final, receipt.at < now and receipt.at or now, receipt end
    return 0, now, nil, op == ACCUSE and receipt.final
  else
    shortfall = wanted - room
    if room < wanted * fitting and shadow == 0 then
      fitting = room < wanted and 0 or (room - room % wanted) / wanted
    end
  end

  if times == 0 then
    take_item()
  elseif times < fitting then
    fitting = times
  end

  if fault then
    outcomes[number] = fault
    if room then return 0, now end
  elseif fitting > 0 and room >= wanted then
    outcomes[number] = fitting
    return wanted * fitting, now, own_receipt
  else
    outcomes[number] = 0
    return 0, now, nil, accusation
  end
end

function take_item()
  local RESET, IN_PLACE = 6, -1
  local comes_again, has_receipt, k, r
  op, times, shadow, comes_again, has_receipt, k, r, amount, at = read('<BBBBBHHI5', packed, at)
  receipt = nil
  if has_receipt == 1 then
    local final, time, used, remainder, lease
    final, time, used, remainder, lease, at = read('<I5I7I5I6c8', packed, at)
    receipt = {final = final, cost = amount, at = time, used = used, remainder = remainder, lease = lease}
  end

  -- `due` is how the key has yet to be written: with this expiry, IN_PLACE, or by this table's `save`.
  local key, value, due = KEYS[k], values[k], unwritten[k]
  if op == RESET then
    call('DEL', key)
    value, due = false, nil
  end
  local number = count + 1
  count = number
  local text, expiry, old_expiry, state = rules[r](key, value, amount, decide, op == RESET)
  shown[number] = fault and '' or text
  if expiry then
    value, due = text, expiry == old_expiry and (not due or due == IN_PLACE) and IN_PLACE or expiry
  elseif state then
    value, due = state, state.changed and state
  end

  if comes_again == 1 then
    values[k], unwritten[k] = value, due
  elseif not due or read_only == 1 then
    return
  elseif due == IN_PLACE then
    call('SETRANGE', key, '0', value) -- At half the cost of a SET with an expiry.
  elseif due == value then
    value.save(key, value)
  elseif due * 1e6 <= now then
    call('DEL', key)
  else
    if due ~= last_expiry then last_expiry, last_expiry_text = due, string.format('%d', due) end
    call('SET', key, value, 'EXAT', last_expiry_text)
  end
end

local last = #packed
while at <= last do
  fitting, fault, shortfall = 255, nil, nil
  take_item()
end

return struct.pack('<I7', now) .. string.char(unpack(outcomes)) .. table.concat(shown)
