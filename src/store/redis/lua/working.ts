import { AT_OFFSET } from '../encoding.js';
import { CHANGING } from './changing.js';
import { READING, WRITING } from './job-table.js';
import { PRELUDE } from './prelude.js';

/** Bounds the time for which one take can block the server. */
const MOST_PROMOTED = 20_000;

const HOLDING = /* lua */ `
-- The padding keeps the hash out of Redis's compact encoding, whose every look-up is a scan.
local function encodeHold(leaseEnd, token, worker, queue)
  return format('%-64d', leaseEnd) .. token .. ' ' .. worker .. '\\0' .. queue
end

local function noteLeaseEnd(leaseEnd, nextLapse)
  if not nextLapse or leaseEnd < nextLapse then call('HSET', META, 'nextLapse', format('%d', leaseEnd)) end
end
`;

/** The steps of an exchange that plain jobs never need. */
const RARE_STEPS = /* lua */ `${READING}${WRITING}${CHANGING}
local steps = {}

function steps.finish(ids)
  local unended = {}
  for _, job in ipairs(loadJobs(ids)) do
    if job and not hasEnded(job) then unended[#unended + 1] = job end
  end
  deleteJobs(unended)
  flush()
end

function steps.change(changes)
  applyChanges(changes, loadCurrent(changes))
end

-- Leases have no index, which every job would pay for. They are scanned when the earliest may have lapsed.
function steps.indexLapsed()
  call('HDEL', META, 'nextLapse')
  local holds, ids, earliest = call('HGETALL', HOLDS), {}, nil
  for i = 1, #holds, 2 do
    local leaseEnd = decodeHold(holds[i + 1])
    if leaseEnd <= now then ids[#ids + 1] = holds[i] else earliest = math.min(earliest or leaseEnd, leaseEnd) end
  end
  for _, job in ipairs(loadJobs(ids)) do
    gather('ZADD', indexKey('lapsed', job.queue), '0', rankedPosition(job))
    gather('SADD', LINKED, job.id)
  end
  flush()
  if earliest then noteLeaseEnd(earliest) end
  return earliest
end

local function insertAll(key, positions)
  addPositions(key, '', positions, '')
  flush()
end

function steps.promote(timed, pending)
  local due = call('ZRANGEBYLEX', timed, '-', '(' .. encodeAt(now + 1), 'LIMIT', '0', '${MOST_PROMOTED}')
  call('ZREMRANGEBYRANK', timed, '0', #due - 1)
  for i, position in ipairs(due) do due[i] = sub(position, -7) .. sub(position, 1, -9) end
  insertAll(pending, due)
end

-- Lapsed jobs compete inside the pending set, because Lua compares text by the server's locale.
function steps.popWithLapsed(pending, lapsed, limit)
  local rivals = popFirst(lapsed, limit)
  insertAll(pending, rivals)
  local positions, losers, abandoned = popFirst(pending, limit), {}, {}
  for _, position in ipairs(rivals) do
    if call('ZREM', pending, position) == 1 then losers[#losers + 1] = position
    else abandoned[idInRanked(position)] = true end
  end
  insertAll(lapsed, losers)
  return positions, abandoned
end

-- The job's text, or a list that also has its data and whether it was abandoned.
function steps.hand(id, text, isAbandoned)
  local job = decodeJob(id, text, isAbandoned and call('HGET', HOLDS, id))
  if job.keyKind == 't' or hasExpired(job) then releaseKey(job) end
  if isAbandoned then
    -- A hold counts for one attempt, so the one that is replaced has to be written down.
    job.state = 'pending'
    text = encodeJob(job, contentOf(job))
    call('HSET', JOBS, id, text)
  end
  local data = job.dataPlace ~= '-' and call('HGET', base .. 'data', id)
  return (data or isAbandoned) and { text, data, isAbandoned or false } or text
end

return steps
`;

/** Answers with the time and, unless it takes nothing by request or refusal, `nextAt`, the ids and the jobs. */
export const EXCHANGE = /* lua */ `${PRELUDE}${HOLDING}
local function popFirst(key, limit)
  local last = format('%d', limit - 1)
  local positions = call('ZRANGE', key, '0', last)
  if positions[1] then call('ZREMRANGEBYRANK', key, '0', last) end
  return positions
end

local function firstAt(timed)
  local position = call('ZRANGE', timed, '0', '0')[1]
  return position and sub(position, 1, 15) - ${AT_OFFSET}
end

-- A script defines its functions anew at each call, so these are defined only once one is needed.
local rareSteps
local function rare()
  rareSteps = rareSteps or (function() ${RARE_STEPS} end)()
  return rareSteps
end

local done, queues, limit, lease, token, worker, group, key, value = unpack(input)
if done[1] then
  local arePlain = callAll('HDEL', HOLDS, done) == #done
  if arePlain and call('EXISTS', LINKED) == 1 then
    for _, isLinked in ipairs(callAll('SMISMEMBER', LINKED, done)) do arePlain = arePlain and isLinked == 0 end
  end
  if arePlain then callAll('HDEL', JOBS, done) else rare().finish(done) end
end
if ARGV[2] then
  input = cjson.decode(ARGV[2])
  rare().change(input.changes)
end
if not queues or (group and call('HGET', indexKey('records', group), key) ~= value) then return { now } end

local nextLapse = tonumber(call('HGET', META, 'nextLapse'))
if nextLapse and nextLapse <= now then nextLapse = rare().indexLapsed() end

local reply, takenIds, nextAt = { now, false, '' }, nil, nil
for _, queue in ipairs(queues) do
  local pending, lapsed, ids, abandoned = indexKey('pending', queue), indexKey('lapsed', queue), nil, nil
  local delayed, waiting = indexKey('delayed', queue), indexKey('waiting', queue)
  if call('EXISTS', delayed, waiting, lapsed) > 0 then
    for _, timed in ipairs({ delayed, waiting }) do
      local at = firstAt(timed)
      if at and at <= now then
        rare().promote(timed, pending)
        at = firstAt(timed)
      end
      nextAt = at and math.min(at, nextAt or at) or nextAt
    end
    if call('EXISTS', lapsed) == 1 then ids, abandoned = rare().popWithLapsed(pending, lapsed, limit) end
  end
  ids = ids or popFirst(pending, limit)

  if ids[1] then
    for i = 1, #ids do ids[i] = idInRanked(ids[i]) end
    local texts, size = callAll('HMGET', JOBS, ids), #reply
    local holds, hold = {}, encodeHold(now + lease, token, worker, queue)
    for i = 1, #ids do
      local id, text = ids[i], texts[i]
      local isAbandoned = abandoned and abandoned[id]
      holds[2 * i - 1], holds[2 * i] = id, hold
      reply[size + i] = (isAbandoned or sub(text, 1, 2) ~= '--') and rare().hand(id, text, isAbandoned) or text
    end
    callAll('HSET', HOLDS, holds)
    takenIds, limit = takenIds and append(takenIds, ids) or ids, limit - #ids
    if limit == 0 then break end
  end
end
if takenIds then
  noteLeaseEnd(now + lease, nextLapse)
  reply[3] = table.concat(takenIds, ' ')
end
reply[2] = limit > 0 and nextAt or false
return reply
`;

export const RENEW = /* lua */ `${PRELUDE}${READING}${WRITING}${HOLDING}
local ids, held, lapsed = input.ids or call('HKEYS', HOLDS), {}, {}
-- Removes nothing, but lets a full server accept the rest.
call('HDEL', HOLDS, '')
for i, hold in ipairs(callAll('HMGET', HOLDS, ids)) do
  if hold then
    local leaseEnd, token, worker, queue = decodeHold(hold)
    if worker == input.worker then
      held[#held + 1] = { ids[i], queue, token }
      gather('HSET', HOLDS, ids[i], encodeHold(now + input.lease, token, worker, queue))
      if leaseEnd <= now then lapsed[#lapsed + 1] = ids[i] end
    end
  end
end
for _, job in ipairs(loadJobs(lapsed)) do gather('ZREM', indexKey('lapsed', job.queue), rankedPosition(job)) end
flush()
if held[1] then noteLeaseEnd(now + input.lease, tonumber(call('HGET', META, 'nextLapse'))) end
return held
`;
