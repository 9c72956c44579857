-- Posts one body, and compares every reply with one that is known to be right. Floats may differ in their last bits.
local ffi = require("ffi")
local threads, expected = {}, nil
wrong = 0

local NUMBER = "%-?%d[%d.eE+-]*"

local function same_json(body)
  local next_number = expected:gmatch(NUMBER)
  for number in body:gmatch(NUMBER) do
    if math.abs(tonumber(number) - (tonumber(next_number()) or math.huge)) > 1e-5 then return false end
  end
  return body:gsub(NUMBER, "0") == expected:gsub(NUMBER, "0")
end

local function same_npy(body)
  if #body ~= #expected or body:sub(1, 128) ~= expected:sub(1, 128) then return false end
  local found, wanted = ffi.cast("const float*", body), ffi.cast("const float*", expected)
  for i = 32, #body / 4 - 1 do
    if not (math.abs(found[i] - wanted[i]) <= 1e-5) then return false end
  end
  return true
end

function setup(thread)
  table.insert(threads, thread)
end

function init(files)
  wrk.method = "POST"
  wrk.body, expected = io.open(files[1]):read("*a"), io.open(files[2]):read("*a")
  if expected:sub(1, 1) == "{" then wrk.headers["Content-Type"] = "application/json" end
end

function response(status, headers, body)
  local same = expected:sub(1, 1) == "{" and same_json or same_npy
  if status ~= 200 or not (body == expected or same(body)) then wrong = wrong + 1 end
end

function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do
    failed = failed + thread:get("wrong")
  end
  print(summary.requests * 1e6 / summary.duration, failed)
end
