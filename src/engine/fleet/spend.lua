-- One account's counters for the hour, the day and the month, and a hash of what each process has reserved.
-- This adds a process's spend, renews its reservation, and grants it more as far as the budget has room.
local counters, processes = { KEYS[1], KEYS[2], KEYS[3] }, KEYS[4]
local process, number, reserved = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local least, wanted = tonumber(ARGV[4]), tonumber(ARGV[5])
local LAPSES, FORGOTTEN = 15, 600

local now = tonumber(redis.call('TIME')[1])
local elsewhere, is_counted = 0, false
local fields = redis.call('HGETALL', processes)
for index = 1, #fields, 2 do
  local amount, at, last = fields[index + 1]:match('^(%S+) (%d+) (%d+)$')
  local silence = now - (tonumber(at) or 0)
  if fields[index] == process then
    is_counted = (tonumber(last) or 0) >= number
  elseif silence > FORGOTTEN then
    redis.call('HDEL', processes, fields[index])
  elseif silence <= LAPSES then
    elsewhere = elsewhere + (tonumber(amount) or 0)
  end
end

local reply, room = {}, wanted
for index, counter in ipairs(counters) do
  local spent, keep_ms, limit = ARGV[3 + 3 * index], ARGV[4 + 3 * index], tonumber(ARGV[5 + 3 * index])
  if tonumber(spent) > 0 and not is_counted then
    redis.call('INCRBYFLOAT', counter, spent)
    redis.call('PEXPIRE', counter, keep_ms)
  end
  reply[index] = tonumber(redis.call('GET', counter) or 0) or 0
  -- A little more lenient than the process, which has the last word.
  if limit then room = math.min(room, limit * (1 + 2e-9) - reply[index] - elsewhere - reserved) end
end

local granted = room >= least and room or 0
redis.call('HSET', processes, process, string.format('%.17g %d %d', reserved + granted, now, number))
redis.call('PEXPIRE', processes, FORGOTTEN * 1000)

-- Redis would cut a number's fraction off.
reply[4], reply[5] = elsewhere, granted
for index, value in ipairs(reply) do reply[index] = string.format('%.17g', value) end
return reply
