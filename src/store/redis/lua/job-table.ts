import { AT_OFFSET } from '../encoding.js';

/** Reading jobs. Fields stay text, as Lua would print a large number inexactly. */
export const READING = /* lua */ `
local function encodeAt(time)
  return format('%015d', time + ${AT_OFFSET})
end

local function rankedPosition(job)
  return job.rank .. job.at .. job.id
end

-- It ends with the rank, so that a job can fall due without being read.
local function timedPosition(job)
  return job.at .. job.id .. ' ' .. job.rank
end

local function idInTimed(position) return sub(position, 16, -9) end

local function decodeHold(hold)
  local token, worker, queue = string.match(hold, '^([^ ]*) (%Z*)%z(.*)', 65)
  return tonumber(sub(hold, 1, 64)), token, worker, queue
end

local function tokenIn(hold)
  return sub(hold, 65, string.find(hold, ' ', 65, true) - 1)
end

local function decodeJob(id, text, hold)
  local keyKind, dataPlace, state, token, rank, attempts, at, dueAt, createdAt, expiresAt, lane, key, queue =
    string.match(text, '^(.)(.) (%S*) (%S*) (%S*) (%S*) (%S*) (%S*) (%S*) (%S*) (%S*) (%S*) (%Z*)')
  -- With a seventeenth field the table would take twice the memory.
  local job = {
    id = id, text = text, hold = hold, keyKind = keyKind, dataPlace = dataPlace, state = state,
    token = token, rank = rank, attempts = attempts, at = at, dueAt = dueAt, createdAt = createdAt,
    expiresAt = expiresAt, lane = lane, key = key, queue = queue,
  }
  if hold then
    job.state, job.attempts, job.token = 'running', attempts + 1, tokenIn(hold)
  end
  return job
end

local function contentOf(job)
  return sub(job.text, string.find(job.text, '\\0', 1, true) + 1)
end

-- False for each job that is absent.
local function loadJobs(ids)
  local jobs, holds = callAll('HMGET', JOBS, ids), callAll('HMGET', HOLDS, ids)
  for i = 1, #ids do
    local job = jobs[i] and decodeJob(ids[i], jobs[i], holds[i])
    if job and (job.state == 'delayed' or job.state == 'waiting')
      and not call('ZSCORE', indexKey(job.state, job.queue), timedPosition(job)) then
      job.state = 'pending'
    end
    jobs[i] = job
  end
  return jobs
end

local function hasEnded(job)
  return job.state == 'failed' or job.state == 'completed'
end

local function hasExpired(job)
  return tonumber(job.attempts) == 0 and job.expiresAt ~= '' and tonumber(job.expiresAt) <= now
end

local function holderOf(key)
  local id = call('HGET', base .. 'unique', key)
  local job = id and loadJobs({ id })[1]
  return job and not hasExpired(job) and job
end
`;

/** Writing jobs. Writes gather until `flush`, so that a batch costs a few commands in all. */
export const WRITING = /* lua */ `
local gathered, announced = {}, {}

local function gathering(command, key)
  local keys = gathered[command] or {}
  local args = keys[key] or {}
  gathered[command], keys[key] = keys, args
  return args
end

local function gather(command, key, first, second)
  local args = gathering(command, key)
  local size = #args
  args[size + 1], args[size + 2] = first, second
end

local function flush()
  if not next(gathered) then return end
  for _, command in ipairs({ 'ZREM', 'HDEL', 'HSET', 'ZADD', 'SADD' }) do
    for key, args in pairs(gathered[command] or {}) do callAll(command, key, args) end
  end
  gathered = {}
end

-- A user who may not publish must still be able to write.
local function announce(queue)
  if not announced[queue] then announced[queue] = redis.pcall('PUBLISH', indexKey('wake', queue), '') end
end

local function encodeJob(job, content)
  local attempts = job.state == 'running' and job.attempts - 1 or job.attempts
  return job.keyKind .. job.dataPlace .. ' ' .. job.state .. ' ' .. job.token .. ' ' .. job.rank .. ' ' .. attempts
    .. ' ' .. job.at .. ' ' .. job.dueAt .. ' ' .. job.createdAt .. ' ' .. job.expiresAt .. ' ' .. job.lane
    .. ' ' .. job.key .. ' ' .. job.queue .. '\\0' .. content
end

local function addPositions(key, before, ids, after)
  local args = gathering('ZADD', key)
  local size = #args
  for i = 1, #ids do args[size + 2 * i - 1], args[size + 2 * i] = '0', before .. ids[i] .. after end
end

-- For jobs that differ in nothing but their ids.
local function addToIndexes(job, ids)
  local key = indexKey(job.state, job.queue)
  if job.state == 'pending' then return addPositions(key, job.rank .. job.at, ids, '') end
  addPositions(key, job.at, ids, ' ' .. job.rank)
  if job.state == 'parked' and job.lane ~= '' then
    addPositions(indexKey('lane', job.lane), job.rank .. job.at, ids, '')
  end
end

local function removeFromIndexes(job)
  if job.state == 'pending' or job.state == 'running' then
    local position = rankedPosition(job)
    if job.hold then gather('HDEL', HOLDS, job.id) else gather('ZREM', indexKey('pending', job.queue), position) end
    gather('ZREM', indexKey('lapsed', job.queue), position)
  else
    gather('ZREM', indexKey(job.state, job.queue), timedPosition(job))
    -- Jobs that move together are mostly in different lanes, so gathering would gain nothing.
    if job.state == 'parked' then call('ZREM', indexKey('lane', job.lane), rankedPosition(job)) end
  end
end

-- A job may name a key that has since passed to another: only the hash says who holds it.
local function releaseKey(job)
  if job.key ~= '' and call('HGET', base .. 'unique', job.key) == job.id then
    call('HDEL', base .. 'unique', job.key)
  end
end

local function claimKey(id, key)
  call('HSET', base .. 'unique', key, id)
  gather('SADD', LINKED, id)
end

local function deleteJobs(jobs)
  if not jobs[1] then return end
  local ids = {}
  for i, job in ipairs(jobs) do
    ids[i] = job.id
    removeFromIndexes(job)
  end
  callAll('HDEL', JOBS, ids)
  for i, isLinked in ipairs(callAll('SMISMEMBER', LINKED, ids)) do
    if isLinked == 1 then
      local job, group = jobs[i], indexKey('records', ids[i])
      releaseKey(job)
      if job.dataPlace ~= '-' then gather('HDEL', base .. 'data', job.id) end
      local keys = call('HKEYS', group)
      for _, key in ipairs(keys) do gather('ZREM', base .. 'expiries', job.id .. ' ' .. key) end
      if keys[1] then call('UNLINK', group) end
    end
  end
  callAll('SREM', LINKED, ids)
end

local function patchJob(job, patch)
  local content = contentOf(job)
  if patch.meta then
    local name, rest = string.match(content, '^(%Z*%z)%Z*()')
    content = name .. patch.meta .. sub(content, rest)
  end
  local moves = patch.state or job.state == 'parked'
  if moves then removeFromIndexes(job) end
  if patch.key then releaseKey(job) end
  for field, value in pairs(patch) do
    if field ~= 'meta' then job[field] = value end
  end
  if patch.key then claimKey(job.id, job.key) end
  if patch.state then
    job.token = input.token
    if hasEnded(job) then releaseKey(job) else announce(job.queue) end
  end
  if moves then addToIndexes(job, { job.id }) end
  gather('HSET', JOBS, job.id, encodeJob(job, content))
end
`;
