import { AT_OFFSET } from '../encoding.js';
import { READING, WRITING } from './job-table.js';
import { PRELUDE } from './prelude.js';

/** Bounds the time for which one take can block the server. */
const MOST_PROMOTED = 20_000;

const LEASES = /* lua */ `
local function noteLeaseEnd(leaseEnd, nextLapse)
  if not nextLapse or leaseEnd < nextLapse then call('HSET', META, 'nextLapse', format('%d', leaseEnd)) end
end
`;

const TAKING = /* lua */ `
-- Leases have no index, which every job would pay for. They are scanned when the earliest may have lapsed.
local function indexLapsed()
  local nextLapse = tonumber(call('HGET', META, 'nextLapse'))
  if not nextLapse or nextLapse > now then return nextLapse end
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

local function promoteDue(timed, pending)
  local due = call('ZRANGEBYLEX', timed, '-', '(' .. encodeAt(now + 1), 'LIMIT', '0', '${MOST_PROMOTED}')
  if not due[1] then return end
  call('ZREMRANGEBYRANK', timed, '0', #due - 1)
  for i, position in ipairs(due) do due[i] = sub(position, -7) .. sub(position, 1, -9) end
  insertAll(pending, due)
end

local function popFirst(key, limit)
  local last = format('%d', limit - 1)
  local positions = call('ZRANGE', key, '0', last)
  if positions[1] then call('ZREMRANGEBYRANK', key, '0', last) end
  return positions
end

-- Lapsed jobs compete inside the pending set, because Lua compares text by the server's locale.
local function popReady(queue, limit, abandoned)
  local pending, lapsed = indexKey('pending', queue), indexKey('lapsed', queue)
  local delayed, waiting = indexKey('delayed', queue), indexKey('waiting', queue)
  if call('EXISTS', delayed, waiting, lapsed) == 0 then return popFirst(pending, limit) end

  promoteDue(delayed, pending)
  promoteDue(waiting, pending)
  local rivals = popFirst(lapsed, limit)
  insertAll(pending, rivals)
  local positions, losers = popFirst(pending, limit), {}
  for _, position in ipairs(rivals) do
    if call('ZREM', pending, position) == 1 then losers[#losers + 1] = position
    else abandoned[idInRanked(position)] = true end
  end
  insertAll(lapsed, losers)
  return positions
end

local function takeFrom(queue, take, taken)
  local abandoned, holds = {}, {}
  local ids = popReady(queue, take.limit - #taken.ids, abandoned)
  if not ids[1] then return end
  for i = 1, #ids do ids[i] = idInRanked(ids[i]) end
  local texts, hold = callAll('HMGET', JOBS, ids), encodeHold(now + take.lease, take.token, take.worker, queue)
  for i = 1, #ids do
    local id, text = ids[i], texts[i]
    holds[2 * i - 1], holds[2 * i] = id, hold
    if abandoned[id] or sub(text, 1, 2) ~= '--' then
      local job = decodeJob(id, text, abandoned[id] and call('HGET', HOLDS, id))
      if job.keyKind == 't' or hasExpired(job) then releaseKey(job) end
      if job.dataPlace ~= '-' then table.insert(taken.data, call('HGET', base .. 'data', id)) end
      if job.hold then
        -- A hold counts for one attempt, so the one that is replaced has to be written down.
        job.state = 'pending'
        texts[i] = encodeHeader(job) .. sub(text, job.start)
        gather('HSET', JOBS, id, texts[i])
        table.insert(taken.abandoned, id)
      end
    end
  end
  callAll('HSET', HOLDS, holds)
  flush()
  if taken.ids[1] then
    append(taken.ids, ids)
    append(taken.texts, texts)
  else
    taken.ids, taken.texts = ids, texts
  end
end

local function earliestAt(queues)
  local earliest
  for _, queue in ipairs(queues) do
    for _, state in ipairs({ 'delayed', 'waiting' }) do
      local first = call('ZRANGE', indexKey(state, queue), '0', '0')[1]
      if first then earliest = math.min(earliest or math.huge, sub(first, 1, 15) - ${AT_OFFSET}) end
    end
  end
  return earliest
end
`;

export const EXCHANGE = /* lua */ `${PRELUDE}${READING}${WRITING}${LEASES}${TAKING}
local function isAnyLinked(ids)
  if call('EXISTS', LINKED) == 0 then return false end
  for _, isLinked in ipairs(callAll('SMISMEMBER', LINKED, ids)) do
    if isLinked == 1 then return true end
  end
end

local done, take = input.done, input.take
if done[1] then
  -- As a rule all are running and plain, and need not be read.
  if callAll('HDEL', HOLDS, done) == #done and not isAnyLinked(done) then
    callAll('HDEL', JOBS, done)
  else
    local unended = {}
    for _, job in ipairs(loadJobs(done)) do
      if job and not hasEnded(job) then unended[#unended + 1] = job end
    end
    deleteJobs(unended)
    flush()
  end
end
if input.changes then applyChanges(input.changes, loadCurrent(input.changes)) end

if not take then return { now } end
if take.group and call('HGET', indexKey('records', take.group), take.key) ~= take.value then return { now } end

local nextLapse, taken = indexLapsed(), { ids = {}, texts = {}, abandoned = {}, data = {} }
for _, queue in ipairs(take.queues) do
  if #taken.ids < take.limit then takeFrom(queue, take, taken) end
end
if taken.ids[1] then noteLeaseEnd(now + take.lease, nextLapse) end
local nextAt = #taken.ids < take.limit and earliestAt(take.queues) or false
return { now, nextAt, table.concat(taken.ids, ' '), taken.texts, table.concat(taken.abandoned, ' '), taken.data }
`;

export const RENEW = /* lua */ `${PRELUDE}${READING}${WRITING}${LEASES}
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
