import { AT_OFFSET, HOLD_PADDING, TAKEN_AT } from '../job-text.js';

/** The little that finishing and taking a plain job need. */
export const HOLDS = /* lua */ `
-- The padding keeps the hash out of Redis's compact encoding, whose every look-up is a scan.
local function encodeHold(leaseEnd, token, worker, queue, earlier)
  local times = earlier and format('%-${TAKEN_AT}d', leaseEnd) .. sub(earlier, ${TAKEN_AT + 1}, ${HOLD_PADDING})
    or format('%-${TAKEN_AT}d%-${HOLD_PADDING - TAKEN_AT}d', leaseEnd, now)
  return times .. token .. ' ' .. worker .. '\\0' .. queue
end

local function tokenIn(hold)
  return match(hold, '^[^ ]*', ${HOLD_PADDING + 1})
end

local function noteLeaseEnd(leaseEnd, nextLapse)
  if not nextLapse or leaseEnd < nextLapse then call('HSET', META, 'nextLapse', format('%d', leaseEnd)) end
end

local function idInRanked(position)
  return sub(position, 23)
end
`;

/** Making a job's text and its positions. Fields stay text, as Lua would print a large number inexactly. */
export const ENCODING = /* lua */ `
local LANES, LINES, EXPIRING = base .. 'lanes', base .. 'lines', base .. 'expiring'

local function encodeAt(time)
  return format('%015d', time + ${AT_OFFSET})
end

local function encodeLimits(limited, lane, turn, line)
  if limited == '' and lane == '' and line == '' then return '' end
  return limited .. ',' .. lane .. ',' .. turn .. ',' .. line
end

local function decodeLimits(limits)
  if limits == '' then return '', '', '', '' end
  return match(limits, '^([^,]*),([^,]*),([^,]*),(.*)')
end

-- Lua reads the whole of each string that it makes, so the content is copied as seldom as it can be.
local function encodeJob(job)
  local headerEnd = string.find(job.text, '\\0', 1, true)
  return job.keyHold .. job.dataPlace .. (job.limits == '' and job.expiresAt == '' and ' ' or '+') .. job.state
    .. ' ' .. job.token .. ' ' .. job.rank .. ' ' .. (job.hold and job.attempts - 1 or job.attempts) .. ' ' .. job.at
    .. ' ' .. job.dueAt .. ' ' .. job.createdAt .. ' ' .. job.expiresAt .. ' ' .. job.limits .. ' ' .. job.key
    .. ' ' .. job.queue .. (headerEnd == 1 and job.text or sub(job.text, headerEnd))
end

local function hasEnded(job)
  return job.state == 'failed' or job.state == 'cancelled' or job.state == 'completed'
end

local function rankedPosition(job)
  return job.rank .. job.at .. job.id
end

-- It ends with the rank, so that a job can fall due without being read. A tab marks one that has to be read.
local function timedPosition(job)
  return job.at .. job.id .. (job.limits == '' and ' ' or '\\t') .. job.rank
end

local function isRanked(state)
  return state == 'pending' or state == 'limited' or state == 'running'
end

-- Calls visit(key, position) for each index that lists the job.
local function visitIndexes(job, visit)
  if job.expiresAt ~= '' and tonumber(job.attempts) == 0 and not hasEnded(job) then
    visit(EXPIRING, encodeAt(job.expiresAt) .. job.id)
  end
  if job.hold then return end
  visit(indexKey(job.state, job.queue), isRanked(job.state) and rankedPosition(job) or timedPosition(job))
  local _, lane, turn, line = decodeLimits(job.limits)
  if lane ~= '' then visit(LANES, lane .. ' ' .. job.rank .. turn .. job.id) end
  if line ~= '' then visit(LINES, line .. ' ' .. job.rank .. encodeAt(job.dueAt) .. job.id) end
end
`;

/** Reading them, and the rest of what a change of a job needs. */
export const DECODING = /* lua */ `
local function encodeTurn(turn)
  return format('1%018d', turn)
end

local function decodeHold(hold)
  return tonumber(sub(hold, 1, ${TAKEN_AT})), match(hold, '^([^ ]*) (%Z*)%z(.*)', ${HOLD_PADDING + 1})
end

-- Jobs that were pushed together have the same header, and patterns are slow, so the last one is remembered.
local lastHeader, lastFields
local function decodeJob(id, text, hold)
  local header = sub(text, 1, string.find(text, '\\0', 1, true) - 1)
  if header ~= lastHeader then
    lastHeader, lastFields = header, { match(header, '^(.)(.).(%S*) (%S*) (%S*) (%S*) (%S*) (%S*) (%S*) (%S*) (%S*) (%S*) (.*)') }
  end
  local keyHold, dataPlace, state, token, rank, attempts, at, dueAt, createdAt, expiresAt, limits, key, queue = unpack(lastFields)
  -- With a seventeenth field the table would take twice the memory.
  local job = {
    id = id, text = text, hold = hold, keyHold = keyHold, dataPlace = dataPlace, state = state,
    token = token, rank = rank, attempts = attempts, at = at, dueAt = dueAt, createdAt = createdAt,
    expiresAt = expiresAt, limits = limits, key = key, queue = queue,
  }
  if hold then
    local limited, lane, turn = decodeLimits(limits)
    job.state, job.attempts, job.token = 'running', attempts + 1, tokenIn(hold)
    job.limits = encodeLimits(limited, lane, turn, '')
  end
  return job
end

-- Its name, meta and data.
local function contentOf(job)
  return sub(job.text, string.find(job.text, '\\0', 1, true) + 1)
end

-- Only the content of a decoded job's text is read again, so the header is left out.
local function setContent(job, content)
  job.text = '\\0' .. content
end

local function hasExpired(job)
  return job.expiresAt ~= '' and tonumber(job.attempts) == 0 and tonumber(job.expiresAt) <= now
end

local function idInTimed(position)
  return sub(position, 16, -9)
end
`;
