import { CHANGING } from './changing.js';
import { READING, WRITING } from './job-table.js';
import { PRELUDE } from './prelude.js';

/**
 * Jobs come in runs that share a header; one with a key is a run by itself. Their contents are the
 * arguments after the first, each preceded by its data where that is kept apart.
 */
const ADDING = /* lua */ `
local function setTimes(job, run, dueAt)
  job.state = run.lane ~= '' and 'parked' or dueAt > now and 'delayed' or 'pending'
  job.at, job.dueAt = encodeAt(run.lane ~= '' and now or dueAt), format('%d', dueAt)
  job.expiresAt = run.expiresIn and format('%d', dueAt + run.expiresIn) or ''
end

local function storeData(id, data)
  gather('HSET', base .. 'data', id, data)
  gather('SADD', LINKED, id)
end

local function replace(holder, run, dueAt, content, data)
  removeFromIndexes(holder)
  local state, at = holder.state, holder.at
  setTimes(holder, run, math.min(dueAt, holder.createdAt + run.replaceWithin))
  if holder.lane ~= '' then holder.state, holder.at = state, at end
  holder.token, holder.dataPlace = input.token, run.dataPlace
  addToIndexes(holder, { holder.id })
  local nameAndMeta = string.match(contentOf(holder), '^%Z*%z%Z*%z')
  gather('HSET', JOBS, holder.id, encodeJob(holder, nameAndMeta .. sub(content, string.match(content, '^%Z*%z%Z*%z()'))))
  if data then storeData(holder.id, data) else gather('HDEL', base .. 'data', holder.id) end
  flush()
  announce(holder.queue)
end

-- The id of each duplicate, followed by its holder's.
local function addJobs(ids, runs)
  local stored, index, argument = callAll('HMGET', JOBS, ids), 0, 1
  local duplicates, added, queues = {}, {}, {}
  for _, run in ipairs(runs) do
    local dueAt, hasKey, hasDataApart = run.dueAt or now + run.delay, run.key ~= '', run.dataPlace ~= '-'
    setTimes(run, run, dueAt)
    run.token, run.attempts, run.createdAt = input.token, '0', format('%d', now)
    if hasKey and added[call('HGET', base .. 'unique', run.key)] then flush() end
    local holder = hasKey and holderOf(run.key)
    local header, newIds, texts = encodeJob(run, ''), {}, gathering('HSET', JOBS)
    local size = #texts
    for _ = 1, run.size do
      index, argument = index + 1, argument + (hasDataApart and 2 or 1)
      local id, content, data = ids[index], ARGV[argument], hasDataApart and ARGV[argument - 1]
      if stored[index] or added[id] then -- It is skipped.
      elseif holder then
        append(duplicates, { id, holder.id })
        if run.replaceWithin then replace(holder, run, dueAt, content, data) end
      else
        added[id], newIds[#newIds + 1] = true, id
        texts[size + 1], texts[size + 2], size = id, header .. content, size + 2
        if hasKey then claimKey(id, run.key) end
        if data then storeData(id, data) end
      end
    end
    if newIds[1] then
      addToIndexes(run, newIds)
      queues[run.queue] = true
    end
  end
  flush()
  for queue in pairs(queues) do
    call('SADD', base .. 'queues', queue)
    announce(queue)
  end
  return duplicates
end
`;

export const ADD = /* lua */ `${PRELUDE}${READING}${WRITING}${ADDING}
return addJobs(input.ids, input.runs)
`;

export const COMMIT = /* lua */ `${PRELUDE}${READING}${WRITING}${CHANGING}${ADDING}
local jobs, claimed = loadCurrent(input.changes), {}
for i, job in ipairs(jobs) do
  if not job then return 0 end
  local patch = input.changes.patches[input.changes.kinds[i]]
  local key = patch and patch.key
  if key then
    local holder = holderOf(key)
    if claimed[key] or (holder and holder.id ~= job.id) then return 0 end
    claimed[key] = true
  end
end
for _, record in ipairs(input.records) do
  if record.expect ~= nil and record.expect ~= call('HGET', indexKey('records', record.group), record.key) then
    return 0
  end
  if record.value and record.isOwned and call('HEXISTS', JOBS, record.group) == 0 then return 0 end
end

applyChanges(input.changes, jobs)
for _, record in ipairs(input.records) do
  if record.value ~= nil then
    local group, name = indexKey('records', record.group), record.group .. ' ' .. record.key
    gather('ZREM', base .. 'expiries', name)
    gather(record.value and 'HSET' or 'HDEL', group, record.key, record.value or nil)
    if record.value and record.expiresAt then gather('ZADD', base .. 'expiries', record.expiresAt, name) end
    if record.value and record.isOwned then gather('SADD', LINKED, record.group) end
  end
end
addJobs(input.ids, input.runs)
return 1
`;
