-- A lane's log is one list: a snapshot, then the reports made since. Each item is a stamp of 16 digits, a checksum of
-- 8 and its bytes. This appends a report and returns what its author has not read. It looks inside neither.
local key, since, report, snapshot = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local keep_ms, renews, discards, alert_channel = ARGV[4], ARGV[5] == 'renew', ARGV[5] == 'discard', ARGV[6]

-- The checksum also covers the key and the item's kind, so that a copied or a shortened list is found out too.
local function seal(is_snapshot, stamp, bytes)
  return stamp .. redis.sha1hex(key .. tostring(is_snapshot) .. stamp .. bytes):sub(1, 8) .. bytes
end

local log, read = redis.pcall('LRANGE', key, 0, -1), 0
if log.err and not log.err:find('WRONGTYPE') then return log end
for index, item in ipairs(log) do
  if item:sub(1, 16) == since then read = index end
end

local is_sound = not log.err and not discards
for index = math.max(1, math.min(read + 1, #log)), #log do
  local item = log[index]
  is_sound = is_sound and item == seal(index == 1, item:sub(1, 16), item:sub(25))
end
if not is_sound then
  -- Deletes a value of any type, with no further command to allow.
  redis.call('PEXPIRE', key, 0)
  log, read = {}, 0
end

-- No report: only a test that the key can be written.
if report == '' then
  redis.call('RPUSH', key, '')
  redis.call('RPOP', key)
  return { 0, 0, {} }
end

if #log == 0 then
  -- The author knows more than an empty log, so it is asked for a snapshot to start from.
  if tonumber(since) > 0 and snapshot == '' then return { 0, 0, {} } end
  log[1] = seal(true, since, snapshot)
  redis.call('RPUSH', key, log[1])
  read, renews = 1, true
end

if renews then redis.call('PEXPIRE', key, keep_ms) end

local time = redis.call('TIME')
local now, last = time[1] * 1e6 + time[2], tonumber(log[#log]:sub(1, 16))
if now <= last and now > last - 1e6 then now = last + 1 end
log[#log + 1] = seal(false, string.format('%016.0f', now), report)
redis.call('RPUSH', key, log[#log])
-- A user who may not publish still shares everything, a little later.
if alert_channel ~= '' then redis.pcall('PUBLISH', alert_channel, key) end

local length = #log - 1
if read > 1 and snapshot ~= '' then
  redis.call('LSET', key, read - 1, seal(true, since, snapshot))
  redis.call('LTRIM', key, read - 1, -1)
  length = #log - read
end

local unread = {}
for index = read + 1, #log do unread[#unread + 1] = log[index] end
return { length, read == 0 and 1 or 0, unread }
