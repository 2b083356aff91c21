import { AT_OFFSET } from '../job-text.js';
import { ADDING } from './adding.js';
import { JOB_TABLE, UNKEYING } from './job-table.js';
import { HOLDS } from './job-text.js';
import { LOCKING } from './locking.js';
import { EVEN_IF_FULL, MOST_MISSING, PRELUDE } from './prelude.js';
import { PROMOTING } from './promoting.js';
import { UNTAGGING } from './searching.js';
import { LISTING } from './waking.js';
import { WRITING } from './writing.js';

/** The steps of an exchange that plain jobs never need. */
const RARE_STEPS = /* lua */ `${EVEN_IF_FULL}${JOB_TABLE}${ADDING}${WRITING}${PROMOTING}${LOCKING}
local function insertAll(key, positions)
  for _, position in ipairs(positions) do addPosition(key, position) end
  runGathered()
end

-- Lapsed jobs compete inside the pending set, because Lua compares text by the server's locale.
local function popWithLapsed(pending, lapsed, bound, limit)
  local rivals = popFirst(lapsed, bound, limit)
  insertAll(pending, rivals)
  local positions, losers, abandoned = popFirst(pending, bound, limit), {}, {}
  for _, position in ipairs(rivals) do
    if call('ZREM', pending, position) == 1 then losers[#losers + 1] = position
    else abandoned[idInRanked(position)] = true end
  end
  insertAll(lapsed, losers)
  return positions, abandoned
end

-- What a take does besides writing the hold. Answers with the job's text, or with a list that also
-- has its data and whether it was abandoned.
local function hand(job)
  local text, keyHold, isAbandoned = job.text, job.keyHold, job.state == 'running'
  visitIndexes(job, removePosition)
  if keyHold == 't' or hasExpired(job) then dropKey(job) elseif keyHold == 'f' then job.keyHold = 'l' end
  if isAbandoned or job.keyHold ~= keyHold then
    -- A hold counts for one attempt, so one that is replaced has to be written down.
    job.hold = false
    text = encodeJob(job)
    gather('HSET', JOBS, job.id, text)
  end
  local data = job.dataPlace ~= '-' and call('HGET', DATA, job.id)
  return (data or isAbandoned) and { text, data, isAbandoned } or text
end

local function handPopped(id, text, isAbandoned)
  local job = decodeJob(id, text, isAbandoned and call('HGET', HOLDS, id))
  if not job.hold then job.state = 'pending' end
  return hand(job)
end

-- Jobs that were pushed together share a header. It is decoded once, and their positions differ only in the id.
local function admit(admitted, leaseEnd, token, worker)
  local texts, held = callAll('HMGET', JOBS, admitted.ids), callAll('HMGET', HOLDS, admitted.ids)
  local holds, ids, handed, header, job, positions, hold = gathering('HSET', HOLDS), {}, {}
  for i, id in ipairs(admitted.ids) do
    local text = not held[i] and texts[i]
    local isAlike = text and header and sub(text, 1, #header) == header
    if text and not isAlike then
      local queue = job and job.queue
      job, header, positions = decodeJob(id, text), match(text, '^%-%-%Z*%z'), nil
      if job.queue ~= queue then hold = encodeHold(leaseEnd, token, worker, job.queue) end
    elseif isAlike and not positions then
      job.id, positions = '\\0', {}
      visitIndexes(job, function(key, position)
        positions[#positions + 1] = { gathering('ZREM', key), match(position, '^(%Z*)%z(.*)') }
      end)
    end
    if text and job.token == admitted.tokens[i] then
      local count = #ids + 1
      ids[count], handed[count] = id, isAlike and text or hand(job)
      holds[2 * count - 1], holds[2 * count] = id, hold
      for index = 1, isAlike and #positions or 0 do
        local removed, start, ending = unpack(positions[index])
        removed[#removed + 1] = start .. id .. ending
      end
    end
  end
  flush()
  return ids, handed
end

return {
  applyWrites = applyWrites, unlock = unlock, promote = promote, indexLapsed = indexLapsed, flush = flush,
  applyEndings = applyEndings, popWithLapsed = popWithLapsed, handPopped = handPopped, admit = admit, purge = purge,
}
`;

/** Answers with an `ExchangeReply`, or with nothing if the locks were lost. */
export const EXCHANGE = /* lua */ `${PRELUDE}${HOLDS}
local function popFirst(key, bound, limit)
  local last = format('%d', limit - 1)
  local positions = bound and call('ZRANGEBYLEX', key, '-', '(' .. bound, 'LIMIT', '0', limit) or call('ZRANGE', key, '0', last)
  if positions[1] then call('ZREMRANGEBYRANK', key, '0', #positions == limit and last or #positions - 1) end
  return positions
end

-- A script defines its functions anew at each call, so these are defined only once one is needed.
local rareSteps
local function rare()
  rareSteps = rareSteps or (function() ${RARE_STEPS} end)()
  return rareSteps
end

-- True if all of the jobs run under these tokens and occur nowhere else but under tags and keys, and so have been deleted.
local function deletePlain(ids, tokenRuns)
  local holds, last = callAll('HMGET', HOLDS, ids), 0
  for run = 1, #tokenRuns, 2 do
    local checked
    for i = last + 1, last + tokenRuns[run + 1] do
      local hold = holds[i]
      if hold ~= checked and not (hold and tokenIn(hold) == tokenRuns[run]) then return false end
      checked, last = hold, i
    end
  end
  local hasEntries = call('EXISTS', LINKED, base .. 'tagged', base .. 'keyed') > 0
  if hasEntries and call('EXISTS', LINKED) == 1 then
    for _, isLinked in ipairs(callAll('SMISMEMBER', LINKED, ids)) do
      if isLinked == 1 then return false end
    end
  end
  callAll('HDEL', HOLDS, ids)
  callAll('HDEL', JOBS, ids)
  if hasEntries then ${UNTAGGING}${UNKEYING}
    removeTags(ids)
    removeKeys(ids)
  end
  return true
end

local deletedIds, tokenRuns, token, queues, limit, lease, worker, watching, group, key, value = unpack(input)
local details = ARGV[2] and cjson.decode(ARGV[2]) or {}
if details.locker and not rare().unlock(details.locker) then return false end

local refused = false
if deletedIds[1] and not deletePlain(deletedIds, tokenRuns) then
  refused = rare().applyWrites({ ids = deletedIds, tokenRuns = tokenRuns }, token, {}, 0)
end
if details.writes and not rare().applyEndings(details, deletePlain) then
  refused = rare().applyWrites(details, token, refused or {}, #deletedIds)
end
local summary = now .. ' ' .. (refused and table.concat(refused, ',') or '')
if not queues then return summary end
if group and call('HGET', indexKey('records', group), key) ~= value then return summary .. ' guard' end

local nextLapse = tonumber(call('HGET', META, 'nextLapse'))
if nextLapse and nextLapse <= now then nextLapse = rare().indexLapsed() end

local missing, stoppedBy, nextAt, takenIds, handed = 0, 'empty', false
if details.admitted then
  takenIds, handed = rare().admit(details.admitted, now + lease, token, worker)
end

for _, queue in ipairs(queues) do
  if limit == 0 then break end
  local pending, lapsed, limited = indexKey('pending', queue), indexKey('lapsed', queue), indexKey('limited', queue)
  local firstLimited, hasLapsed
  if call('EXISTS', indexKey('delayed', queue), indexKey('waiting', queue), lapsed, limited) > 0 then
    local function firstAt(state)
      local position = call('ZRANGE', indexKey(state, queue), '0', '0')[1]
      return position and sub(position, 1, 15) - ${AT_OFFSET}
    end
    for _, state in ipairs({ 'delayed', 'waiting' }) do
      local at = firstAt(state)
      if at and at <= now then
        rare().promote(state, queue)
        at = firstAt(state)
      end
      nextAt = at and math.min(at, nextAt or at) or nextAt
    end
    firstLimited = not details.admitted and call('ZRANGE', limited, '0', '0')[1]
    hasLapsed = call('EXISTS', lapsed) == 1
  end

  -- It goes round again only in place of jobs that were deleted by hand.
  repeat
    local ids, abandoned
    if hasLapsed then ids, abandoned = rare().popWithLapsed(pending, lapsed, firstLimited, limit)
    else ids = popFirst(pending, firstLimited, limit) end
    if not ids[1] then break end
    for i = 1, #ids do ids[i] = idInRanked(ids[i]) end
    local texts, holds, hold = callAll('HMGET', JOBS, ids), {}, encodeHold(now + lease, token, worker, queue)
    local popped, count = #ids, 0
    for i = 1, popped do
      local id, text = ids[i], texts[i]
      if text then
        local isAbandoned = abandoned and abandoned[id]
        count = count + 1
        holds[2 * count - 1], holds[2 * count], ids[count] = id, hold, id
        texts[count] = (isAbandoned or not string.find(text, '^[-el]%- ')) and rare().handPopped(id, text, isAbandoned) or text
      else
        rare().purge({ id })
      end
    end
    for i = count + 1, popped do ids[i], texts[i] = nil, nil end
    callAll('HSET', HOLDS, holds)
    takenIds, handed = takenIds and append(takenIds, ids) or ids, handed and append(handed, texts) or texts
    limit, missing = limit - count, missing + popped - count
    if missing >= ${MOST_MISSING} then nextAt = now end
  until count == popped or missing >= ${MOST_MISSING}
  if rareSteps then rareSteps.flush() end

  if firstLimited and limit > 0 then
    stoppedBy = 'limited'
    break
  end
end

if limit == 0 then stoppedBy = 'limit' end
if watching then ${LISTING} end
nextAt = stoppedBy == 'empty' and nextAt and format('%d', nextAt) or ''
if not (handed and handed[1]) then return summary .. ' ' .. stoppedBy .. ' ' .. nextAt end
noteLeaseEnd(now + lease, nextLapse)
handed[#handed + 1] = summary .. ' ' .. stoppedBy .. ' ' .. nextAt .. ' ' .. table.concat(takenIds, ' ')
return handed
`;

export const RENEW = /* lua */ `${PRELUDE}${EVEN_IF_FULL}${HOLDS}${JOB_TABLE}
local ids, held, lapsed = input.ids or call('HKEYS', HOLDS), {}, {}
for i, hold in ipairs(callAll('HMGET', HOLDS, ids)) do
  if hold then
    local leaseEnd, token, worker, queue = decodeHold(hold)
    if worker == input.worker then
      held[#held + 1] = { ids[i], queue, token }
      gather('HSET', HOLDS, ids[i], encodeHold(now + input.lease, token, worker, queue, hold))
      if leaseEnd <= now then lapsed[#lapsed + 1] = ids[i] end
    end
  end
end
for _, job in ipairs(loadJobs(lapsed)) do
  if job then removePosition(indexKey('lapsed', job.queue), rankedPosition(job)) end
end
flush()
if held[1] then noteLeaseEnd(now + input.lease, tonumber(call('HGET', META, 'nextLapse'))) end
return held
`;
