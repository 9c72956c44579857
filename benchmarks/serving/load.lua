-- Posts one body, and compares every number of every reply with the right answer.
local threads, expected = {}, {}
wrong = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(files)
  wrk.method = "POST"
  wrk.headers["Content-Type"] = "application/json"
  wrk.body = io.open(files[1]):read("*a")
  for line in io.lines(files[2]) do
    table.insert(expected, tonumber(line))
  end
end

function response(status, headers, body)
  local count, right = 0, status == 200
  for number in body:gmatch("%-?%d[%d.eE+-]*") do
    count = count + 1
    right = right and count <= #expected and math.abs(tonumber(number) - expected[count]) < 1e-5
  end
  if not right or count ~= #expected then
    wrong = wrong + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do
    failed = failed + thread:get("wrong")
  end
  print(summary.requests * 1e6 / summary.duration, latency:percentile(99) / 1000, failed)
end
