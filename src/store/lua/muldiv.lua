-- a * b / c as a quotient and a remainder, for whole a below 2^52 and whole b and c below 2^45.
-- The remainder is exact, and so is a quotient below 2^53, though a * b may be far beyond a double.
return function(a, b, c)
  local product = a * b
  if product < 2 ^ 52 then
    local remainder = product % c
    return (product - remainder) / c, remainder
  end

  -- Long multiplication by the digits of b in base 64, reducing at each step.
  local low = a % c
  local quotient, remainder = 0, 0
  for shift = 42, 0, -6 do
    local partial = remainder * 64 + low * (math.floor(b / 2 ^ shift) % 64)
    remainder = partial % c
    quotient = quotient * 64 + (partial - remainder) / c
  end
  return (a - low) / c * b + quotient, remainder
end
