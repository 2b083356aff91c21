import { READING, WRITING } from './job-table.js';
import { PRELUDE } from './prelude.js';

/** Jobs come in runs that share a header. Their contents are the arguments after the first. */
const ADDING = /* lua */ `
local argument = 1
local function nextArgument()
  argument = argument + 1
  return ARGV[argument]
end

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
  setTimes(holder, run, math.min(dueAt, holder.createdAt + run.replaceWithin))
  holder.token, holder.dataPlace = input.token, run.dataPlace
  addToIndexes(holder)
  local name = string.match(holder.text, '^%Z*', holder.start)
  gather('HSET', JOBS, holder.id, encodeHeader(holder) .. name .. sub(content, (string.find(content, '%z'))))
  if data then storeData(holder.id, data) else gather('HDEL', base .. 'data', holder.id) end
  announce(holder.queue)
end

-- The id of each duplicate, followed by its holder's.
local function addJobs(ids, runs)
  local stored, index = callAll('HMGET', JOBS, ids), 0
  local duplicates, added, texts, queues = {}, {}, {}, {}
  local function write()
    callAll('HSET', JOBS, texts)
    texts = {}
    flush()
  end

  for _, run in ipairs(runs) do
    local dueAt = run.dueAt or now + run.delay
    setTimes(run, run, dueAt)
    run.token, run.attempts, run.createdAt = input.token, '0', format('%d', now)
    local header = encodeHeader(run)
    for _ = 1, run.size do
      index = index + 1
      local id, content = ids[index], nextArgument()
      local data = run.dataPlace ~= '-' and nextArgument()
      if not stored[index] and not added[id] then
        if run.key ~= '' and added[call('HGET', base .. 'unique', run.key)] then write() end
        local holder = run.key ~= '' and holderOf(run.key)
        if holder then
          append(duplicates, { id, holder.id })
          if run.replaceWithin then
            replace(holder, run, dueAt, content, data)
            write()
          end
        else
          run.id, added[id] = id, true
          if run.key ~= '' then claimKey(run) end
          if data then storeData(id, data) end
          texts[#texts + 1] = id
          texts[#texts + 1] = header .. content
          addToIndexes(run)
        end
      end
    end
    if run.id then queues[run.queue] = true end
  end
  write()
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

export const COMMIT = /* lua */ `${PRELUDE}${READING}${WRITING}${ADDING}
local jobs, claimed = loadCurrent(input.changes), {}
for i, job in ipairs(jobs) do
  if not job then return 0 end
  local key = input.changes.patches[i] and input.changes.patches[i].key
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

applyChanges(jobs, input.changes.patches)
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
