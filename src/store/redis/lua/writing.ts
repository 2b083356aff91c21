import { DELETION } from '../requests.js';

/** Applying the writes of an exchange: see `encodeWrites` for their shape. */
export const WRITING = /* lua */ `
-- The tokens of running jobs that occur in nothing but their text and hold. They are deleted unread.
local unlinked = {}

local function loadChanged(ids, kinds)
  local deletions, others = {}, {}
  for i = 1, #ids do
    local list = kinds and kinds[i] ~= ${DELETION} and others or deletions
    list[#list + 1] = ids[i]
  end
  local holds, linked = callAll('HMGET', HOLDS, deletions), callAll('SMISMEMBER', LINKED, deletions)
  for i, id in ipairs(deletions) do
    if holds[i] and linked[i] == 0 then unlinked[id] = tokenIn(holds[i]) else others[#others + 1] = id end
  end
  loadJobs(others)
end

local function mayChange(id, token, patch)
  if unlinked[id] then return unlinked[id] == token end
  local job = findJob(id)
  local holder = patch and patch.key and patch.key ~= '' and holderOf(patch.key)
  return job and job.token == token and (not holder or holder == job)
end

local function mayWriteRecord(record)
  local hasOwner = not record.isOwned or findJob(record.group)
  if record.value and not hasOwner then return false end
  return record.expect == nil or record.expect == (hasOwner and call('HGET', indexKey('records', record.group), record.key))
end

local function patchJob(job, patch, token)
  editJob(job)
  if patch.state then
    endLease(job)
    local limited, lane, turn, line = decodeLimits(job.limits)
    job.limits = encodeLimits(patch.limited or limited, patch.lane or lane, patch.turn or turn, patch.line or line)
    job.state, job.token, job.at = patch.state, token, patch.at or job.at
    if job.state ~= 'parked' and not hasEnded(job) then announce(job.queue) end
  end
  job.dueAt, job.attempts = patch.dueAt or job.dueAt, patch.attempts or job.attempts
  job.expiresAt = patch.expiresAt or job.expiresAt
  -- Without attempts it can expire, and so be in an index while it runs.
  if job.hold and patch.attempts == '0' then gather('SADD', LINKED, job.id) end
  if patch.meta then
    local text, find = job.text, string.find
    local headerEnd = find(text, '\\0', 1, true)
    local nameEnd = find(text, '\\0', headerEnd + 1, true)
    job.text = sub(text, headerEnd, nameEnd) .. patch.meta .. sub(text, (find(text, '\\0', nameEnd + 1, true)))
  end
  if patch.key then
    dropKey(job)
    if patch.key ~= '' then claimKey(job, patch.key, patch.keyHold) end
  elseif patch.keyHold and job.key ~= '' then
    job.keyHold = patch.keyHold
  end
end

local function changeJob(id, patch, token)
  if unlinked[id] then
    gather('HDEL', HOLDS, id)
    jobs[id], deleted[#deleted + 1] = false, id
  elseif not patch then deleteJob(findJob(id))
  elseif next(patch) then patchJob(findJob(id), patch, token) end
end

local function writeRecord(record)
  if record.value == nil then return end
  local name = record.group .. ' ' .. record.key
  gather('ZREM', EXPIRIES, name)
  gather(record.value and 'HSET' or 'HDEL', indexKey('records', record.group), record.key, record.value or nil)
  if record.value and record.expiresAt then gather('ZADD', EXPIRIES, record.expiresAt, name) end
  if record.value and record.isOwned then gather('SADD', LINKED, record.group) end
end

-- A lone write that deletes jobs and writes records, as the children of a step make, can use the quick deletion.
local function applyEndings(details, deletePlain)
  local write = details.writes[1]
  if not write or write.add or #details.writes > 1 or write.changes == 0 or details.patches[1] then return false end
  for _, record in ipairs(write.records or {}) do
    if not mayWriteRecord(record) then return false end
  end
  if not deletePlain(details.ids, details.tokenRuns) then return false end
  for _, record in ipairs(write.records or {}) do writeRecord(record) end
  flush()
  return true
end

-- Adds the indexes of the writes that are refused to those of the earlier ones, and answers with all.
local function applyWrites(details, token, refused, earlier)
  local ids, tokenRuns, tokens = details.ids, details.tokenRuns, {}
  for run = 1, #tokenRuns, 2 do
    for i = #tokens + 1, #tokens + tokenRuns[run + 1] do tokens[i] = tokenRuns[run] end
  end
  local kinds, patches, writes, last = details.kinds, details.patches, details.writes, 0
  local oneChange, noRecords = { changes = 1 }, {}
  loadChanged(ids, kinds)
  for index = 1, writes and #writes or #ids do
    local write = writes and writes[index] or oneChange
    local first, records, applies = last + 1, write.records or noRecords, true
    last = last + write.changes
    for i = first, last do applies = applies and mayChange(ids[i], tokens[i], kinds and patches[kinds[i]]) end
    for i = 1, #records do applies = applies and mayWriteRecord(records[i]) end
    if applies then
      for i = first, last do changeJob(ids[i], kinds and patches[kinds[i]], token) end
      for i = 1, #records do writeRecord(records[i]) end
      if write.add then addJobs(write.add, token) end
    else
      refused[#refused + 1] = earlier + index - 1
    end
  end
  flush()
  return refused
end
`;
