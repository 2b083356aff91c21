import { JOB_TABLE } from './job-table.js';
import { HOLDS } from './job-text.js';
import { EVEN_IF_FULL, PRELUDE } from './prelude.js';
import { INDEXING } from './searching.js';

export const FORMAT = 2;
const BATCH = 1000;
const WEEK = 7 * 24 * 3_600_000;

/** Format 1 is told by its jobs too, since a server that was flushed under a running process has no `format`. */
export const IS_FORMAT_1 = /* lua */ `(redis.call('HGET', KEYS[1] .. 'meta', 'format') == '1'
  or redis.call('TYPE', KEYS[1] .. 'jobs').ok == 'hash')`;

/**
 * One step from format 1 to format 2. It answers 1 while there is more to do.
 *
 * The first step puts the old jobs aside in `jobs:1` and `holds:1`, and each step moves a batch from there. So any
 * number of processes can share the work, and what one leaves undone the next finds.
 *
 * A process of drayq 0.1 checks the format only when it connects, and a script that fails is not rolled back. Each of
 * its scripts touches `jobs`, `holds`, `expiries` or `records:$control` before it writes anything else. Strings are
 * left under those names, so that it fails there.
 */
export const MIGRATE = /* lua */ `${PRELUDE}${EVEN_IF_FULL}${HOLDS}${JOB_TABLE}${INDEXING}
local OLD_JOBS, OLD_HOLDS = base .. 'jobs:1', base .. 'holds:1'

local function begin()
  local control = indexKey('records', '$control')
  local value = call('TYPE', control).ok == 'hash' and call('HGET', control, 'workers')
  if value then call('HSET', indexKey('records', '$queues'), 'control', value) end
  for name, newKey in pairs({ jobs = OLD_JOBS, holds = OLD_HOLDS, expiries = EXPIRIES }) do
    local kind = call('TYPE', base .. name).ok
    if kind == 'hash' or kind == 'zset' then call('RENAME', base .. name, newKey) end
  end
  for _, key in ipairs({ base .. 'jobs', base .. 'holds', base .. 'expiries', control }) do
    call('SET', key, 'Keep this key. It stops drayq 0.1 from changing jobs of a later format.')
  end
  call('UNLINK', indexKey('records', '$gates'), indexKey('lapsed', '$limits'))
  call('SREM', base .. 'queues', '$limits')
  call('HSET', META, 'format', '${FORMAT}')
end

-- The meta as a table if it contains the text, which may still be part of something nested in it.
local function metaWith(job, text)
  local meta = match(contentOf(job), '^%Z*%z=(%Z*)')
  if not meta or not string.find(meta, text, 1, true) then return {} end
  -- cjson refuses half of a surrogate pair, as in a message that was cut short.
  return cjson.decode((string.gsub(meta, '\\\\ud', '\\\\u0')))
end

local function convertLane(job, lane)
  -- The job that is next for a rate limit has slept until its turn. Now it waits with the others.
  if job.state == 'waiting' and sub(lane, 1, 2) == 'r:' then job.state, job.at = 'parked', encodeAt(job.dueAt) end
  local meta = metaWith(job, '"isOrdered":true')
  -- Past a rate limit, only its meta names a job's lane.
  if not meta.isOrdered or hasEnded(job) or (lane == '' and not meta.slot) then
    if job.state == 'parked' then job.state = 'pending' end
    return
  end
  local turn = 0
  if job.hold then
    -- A running job has no permit to hold up its key with, so it waits out its lease in its lane.
    local leaseEnd = decodeHold(job.hold)
    endLease(job)
    job.state, job.at = 'delayed', encodeAt(leaseEnd)
  elseif job.state == 'parked' and sub(lane, 1, 2) == 'c:' then turn = (job.at - encodeAt(0)) * 1000
  elseif job.state == 'parked' or job.state == 'pending' then job.state = 'limited' end
  job.limits = encodeLimits('L', meta.slot or lane, encodeTurn(turn), '')
end

local function convert(id, text, hold)
  -- The field that now has the limits had the lane alone.
  local job = decodeJob(id, text, false)
  local lane = job.limits
  job.limits = ''
  if hold then job.hold, job.state, job.attempts = hold, 'running', job.attempts + 1
  elseif (job.state == 'delayed' or job.state == 'waiting')
    and not call('ZSCORE', indexKey(job.state, job.queue), timedPosition(job)) then job.state = 'pending' end
  -- A job went on naming a key that it had lost.
  if job.key ~= '' and call('HGET', UNIQUE, job.key) ~= id then job.key, job.keyHold = '', '-' end
  if job.state == 'parked' then call('UNLINK', indexKey('lane', lane)) end

  if job.queue == '$limits' then return deleteJob(job) end
  editJob(job)
  convertLane(job, lane)
  local failures = job.state == 'failed' and metaWith(job, '"reason":"cancelled"').failures
  if failures and failures[1] and failures[#failures].reason == 'cancelled' then
    job.state, job.at = 'cancelled', encodeAt(now + ${WEEK})
  end
end

local function staysAsItIs(text)
  local state, queue = match(text, '^%-. (%S*) %S* %S* %S* %S* %S* %S*    (%Z*)')
  return state and state ~= 'failed' and state ~= 'parked' and queue ~= '$limits'
    and not string.find(text, '"slot":', 1, true)
end

if ${IS_FORMAT_1} then begin() end

local page = call('HSCAN', OLD_JOBS, call('HGET', META, 'cursor') or '0', 'COUNT', '${BATCH}')
local ids, texts, idsByName = {}, {}, {}
for i = 1, #page[2], 2 do
  if not texts[page[2][i]] then ids[#ids + 1], texts[page[2][i]] = page[2][i], page[2][i + 1] end
end
for i, hold in ipairs(callAll('HMGET', OLD_HOLDS, ids)) do
  local id = ids[i]
  if hold then call('HSET', HOLDS, id, hold) end
  if staysAsItIs(texts[id]) then gather('HSET', JOBS, id, texts[id]) else convert(id, texts[id], hold) end
  local name = match(texts[id], '%z(%Z*)')
  idsByName[name] = idsByName[name] or {}
  table.insert(idsByName[name], id)
end
for name, named in pairs(idsByName) do indexNames(name, -now, named, 1, #named) end
flush()
callAll('HDEL', OLD_JOBS, ids)

if call('EXISTS', OLD_JOBS) == 1 then
  call('HSET', META, 'cursor', page[1])
  return 1
end
call('HDEL', META, 'cursor')
call('UNLINK', OLD_HOLDS)
return 0
`;
