-- A lane's log is one list: a snapshot, then the reports made since. Each item starts with a stamp of 16 digits.
-- This appends a report and returns what its author has not read. It looks inside neither.
local key, since, report, snapshot = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local keep_ms, renews, alert_channel = ARGV[4], ARGV[5] == '1', ARGV[6]

-- No report: only a test that the key can be written.
if report == '' then
  redis.call('RPUSH', key, '')
  redis.call('RPOP', key)
  return { 0, 0, {} }
end

local log = redis.call('LRANGE', key, 0, -1)
if #log == 0 then
  -- The author knows more than an empty log, so it is asked for a snapshot to start from.
  if tonumber(since) > 0 and snapshot == '' then return { 0, 0, {} } end
  log[1] = since .. snapshot
  redis.call('RPUSH', key, log[1])
  renews = true
end

if renews then redis.call('PEXPIRE', key, keep_ms) end

local read = 0
for index, item in ipairs(log) do
  if item:sub(1, 16) == since then read = index end
end

local time = redis.call('TIME')
local now, last = time[1] * 1e6 + time[2], tonumber(log[#log]:sub(1, 16))
if now <= last and now > last - 1e6 then now = last + 1 end
log[#log + 1] = string.format('%016.0f', now) .. report
redis.call('RPUSH', key, log[#log])
-- A user who may not publish still shares everything, a little later.
if alert_channel ~= '' then redis.pcall('PUBLISH', alert_channel, key) end

local length = #log - 1
if read > 1 and snapshot ~= '' then
  redis.call('LSET', key, read - 1, since .. snapshot)
  redis.call('LTRIM', key, read - 1, -1)
  length = #log - read
end

local unread = {}
for index = read + 1, #log do unread[#unread + 1] = log[index] end
return { length, read == 0 and 1 or 0, unread }
