import { DELETION, RELEASE } from '../encoding.js';

/**
 * Applying a batch of changes. The two that limits and steps make for every job skip decoding it:
 * deleting a plain running job, and letting a parked one out in its place.
 */
export const CHANGING = /* lua */ `
-- The answers for the changes of one kind, each at its change's index.
local function readFor(changes, kind, command, key)
  local ids, places, kinds, answers, count = {}, {}, changes.kinds, {}, 0
  for i = 1, #kinds do
    if kinds[i] == kind then
      count = count + 1
      ids[count], places[count] = changes.ids[i], i
    end
  end
  local replies = callAll(command, key, ids)
  for i = 1, count do answers[places[i]] = replies[i] end
  return answers
end

-- Each job whose token is the one given, else false. In place of one that is not decoded stands a text.
local function loadCurrent(changes)
  local ids, tokens, jobs, unread, places = changes.ids, changes.tokens, {}, {}, {}
  local holds, texts = readFor(changes, ${DELETION}, 'HMGET', HOLDS), readFor(changes, ${RELEASE}, 'HMGET', JOBS)
  local linked = call('EXISTS', LINKED) == 1 and readFor(changes, ${DELETION}, 'SMISMEMBER', LINKED) or {}
  for i = 1, #ids do
    local hold, text = holds[i], texts[i]
    jobs[i] = (hold and linked[i] ~= 1 and tokenIn(hold) == tokens[i] and hold)
      or (text and string.match(text, '^.. parked (%S*)') == tokens[i] and text) or false
    if not jobs[i] then unread[#unread + 1], places[#places + 1] = ids[i], i end
  end
  for i, job in ipairs(loadJobs(unread)) do
    jobs[places[i]] = job and job.token == tokens[places[i]] and job
  end
  return jobs
end

-- Lua hashes every string that it makes, so this makes as few as it can.
local function releaser()
  local start, lastQueue, parked, pending, texts = '%1pending ' .. input.token
  return function(id, text)
    local rank, at, lane, queue = string.match(text, '^...parked [^ ]* ([^ ]*) [^ ]* ([^ ]*) [^ ]* [^ ]* [^ ]* ([^ ]*) [^ ]* (%Z*)')
    if queue ~= lastQueue then
      lastQueue, texts = queue, gathering('HSET', JOBS)
      parked, pending = gathering('ZREM', indexKey('parked', queue)), gathering('ZADD', indexKey('pending', queue))
      announce(queue)
    end
    local position, positions, size = rank .. at .. id, #pending, #texts
    call('ZREM', indexKey('lane', lane), position)
    parked[#parked + 1] = at .. id .. ' ' .. rank
    pending[positions + 1], pending[positions + 2] = '0', position
    texts[size + 1], texts[size + 2] = id, (string.gsub(text, '^(...)parked [^ ]*', start))
  end
end

local function patchOf(changes, i)
  return changes.patches[changes.kinds[i]] or (changes.kinds[i] == ${RELEASE} and { state = 'pending' })
end

local function applyChanges(changes, jobs)
  local deleted, plain, release = {}, {}, releaser()
  for i, job in ipairs(jobs) do
    if type(job) == 'table' then
      local patch = patchOf(changes, i)
      if not patch then deleted[#deleted + 1] = job elseif next(patch) then patchJob(job, patch) end
    elseif job and changes.kinds[i] == ${RELEASE} then release(changes.ids[i], job)
    elseif job then plain[#plain + 1] = changes.ids[i] end
  end
  callAll('HDEL', HOLDS, plain)
  callAll('HDEL', JOBS, plain)
  deleteJobs(deleted)
  flush()
end
`;
