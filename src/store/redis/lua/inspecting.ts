import { READING, WRITING } from './job-table.js';
import { PRELUDE } from './prelude.js';

const SWEEP_BATCH = 1000;

const ROWS = /* lua */ `
local function toRow(job, maxData)
  local data = job.dataPlace ~= '-' and (not maxData or call('HSTRLEN', base .. 'data', job.id) <= maxData)
    and call('HGET', base .. 'data', job.id)
  return { job.id, job.text, job.state, job.hold, data }
end

local function loadAt(positions, idIn)
  for i, position in ipairs(positions) do positions[i] = idIn(position) end
  return loadJobs(positions)
end

local function runningByQueue()
  local holds, running = call('HGETALL', HOLDS), {}
  for i = 1, #holds, 2 do
    local _, _, _, queue = decodeHold(holds[i + 1])
    running[queue] = running[queue] or {}
    table.insert(running[queue], holds[i])
  end
  return running
end

local INDEXED_STATES = { 'pending', 'delayed', 'waiting', 'parked', 'failed', 'completed' }
`;

export const READ = /* lua */ `${PRELUDE}${READING}${ROWS}
local function map(items, convert)
  for i, item in ipairs(items) do items[i] = item and convert(item) end
  return items
end

local values = {}
for _, run in ipairs(input.recordRuns) do append(values, callAll('HMGET', indexKey('records', run.group), run.keys)) end

local laneSizes, parked, count = {}, {}, 0
local lanes, lasts, laneBase = input.lanes, input.laneLasts, indexKey('lane', '')
for i = 1, #lanes do
  local positions = lasts[i] == '-1' and {} or call('ZRANGE', laneBase .. lanes[i], '0', lasts[i])
  laneSizes[i] = #positions
  for j = 1, #positions do parked[count + j] = idInRanked(positions[j]) end
  count = count + #positions
end

return {
  now,
  map(loadJobs(input.jobs), toRow),
  map(input.keys, function(key)
    local holder = holderOf(key)
    return holder and holder.id
  end),
  values,
  map(input.groups, function(group) return call('HGETALL', indexKey('records', group)) end),
  laneSizes,
  table.concat(parked, ' '),
  callAll('HMGET', JOBS, parked),
}
`;

export const LIST = /* lua */ `${PRELUDE}${READING}${ROWS}
local key, isRunning = indexKey(input.state, input.queue), input.state == 'running'
if isRunning then
  -- Running jobs have no index, so one is made for the moment, on this server alone.
  redis.set_repl(redis.REPL_NONE)
  call('DEL', key)
  for _, job in ipairs(loadJobs(runningByQueue()[input.queue] or {})) do
    call('ZADD', key, '0', rankedPosition(job))
  end
end

local isRanked, after = isRunning or input.state == 'pending', input.after
-- Whatever its rank, a job at the same time and id is not past the given place.
if after and not isRanked then after.rank = input.reverse and '' or '~' end
local from = after and '(' .. (isRanked and rankedPosition or timedPosition)(after)
local positions = input.reverse
  and call('ZREVRANGEBYLEX', key, from or '+', '-', 'LIMIT', '0', input.limit)
  or call('ZRANGEBYLEX', key, from or '-', '+', 'LIMIT', '0', input.limit)
if isRunning then call('DEL', key) end

local rows = loadAt(positions, isRanked and idInRanked or idInTimed)
for i, job in ipairs(rows) do rows[i] = toRow(job, input.maxData) end
return rows
`;

export const QUEUES = /* lua */ `return redis.call('SMEMBERS', KEYS[1] .. 'queues')`;

export const COUNTS = /* lua */ `${PRELUDE}${READING}${ROWS}
local rows, running = {}, runningByQueue()
for _, queue in ipairs(call('SMEMBERS', base .. 'queues')) do
  local counts = { running = #(running[queue] or {}) }
  for _, state in ipairs(INDEXED_STATES) do counts[state] = call('ZCARD', indexKey(state, queue)) end
  local due = call('ZLEXCOUNT', indexKey('delayed', queue), '-', '(' .. encodeAt(now + 1))
  counts.pending, counts.delayed = counts.pending + due, counts.delayed - due
  for state, count in pairs(counts) do
    if count > 0 then rows[#rows + 1] = { queue, state, count } end
  end
end
return rows
`;

export const SWEEP = /* lua */ `${PRELUDE}${READING}${WRITING}${ROWS}
local room, running = ${SWEEP_BATCH}, nil
for _, queue in ipairs(call('SMEMBERS', base .. 'queues')) do
  local due = call('ZRANGEBYLEX', indexKey('completed', queue), '-', '(' .. encodeAt(now + 1), 'LIMIT', '0', room)
  room = room - #due
  deleteJobs(loadAt(due, idInTimed))
  flush()

  local indexes = {}
  for i, state in ipairs(INDEXED_STATES) do indexes[i] = indexKey(state, queue) end
  if call('EXISTS', unpack(indexes)) == 0 then
    running = running or runningByQueue()
    if not running[queue] then call('SREM', base .. 'queues', queue) end
  end
end

local expired = call('ZRANGEBYSCORE', base .. 'expiries', '-inf', now, 'LIMIT', '0', room)
for _, name in ipairs(expired) do
  local group, key = string.match(name, '^([^ ]*) (.*)')
  gather('ZREM', base .. 'expiries', name)
  gather('HDEL', indexKey('records', group), key)
end
flush()
return #expired == room and 1 or 0
`;
