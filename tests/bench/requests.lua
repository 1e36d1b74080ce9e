-- A wrk script. Its arguments: a file of whole requests with NUL between them, the number of keys, and the
-- first key. @KEY@ in a request becomes each key in turn. PAUSE_MS is the mean pause before a request.
-- luacheck: globals init request delay done

local templates, keys, turn = {}, 1, 0

function init(arguments)
  for text in io.open(arguments[1], "rb"):read("*a"):gmatch("%Z+") do
    local from, to = text:find("@KEY@", 1, true)
    templates[#templates + 1] = from and {text:sub(1, from - 1), text:sub(to + 1)} or {text}
  end
  keys, turn = tonumber(arguments[2]), tonumber(arguments[3])
end

function request()
  turn = turn + 1
  local template = templates[turn % #templates + 1]
  -- As wide as the mark, so that a Content-Length stays true.
  return template[2] and string.format("%s%05x%s", template[1], turn % keys, template[2]) or template[1]
end

-- wrk takes a slower path as soon as `delay` exists, and looks for it before it calls `init`.
local pause = tonumber(os.getenv("PAUSE_MS"))
if pause > 0 then
  function delay()
    return math.random(2 * pause)
  end
end

function done(summary)
  local errors = summary.errors
  print(summary.requests, errors.status, errors.connect + errors.read + errors.write + errors.timeout)
end
