-- Sends the requests in a file over and over. Each line is a path and the
-- address of the client that the request claims to be from.
local requests, last = {}, 0

function init(args)
  for line in io.lines(args[1]) do
    local path, client = line:match("(%S+) (%S+)")
    requests[#requests + 1] = wrk.format("GET", path, { ["X-Forwarded-For"] = client })
  end
end

function request()
  last = last % #requests + 1
  return requests[last]
end

function done(summary)
  local e = summary.errors
  print(string.format("\nsummary %d %d %d %d", summary.duration, summary.requests, summary.bytes,
    e.connect + e.read + e.write + e.status + e.timeout))
end
