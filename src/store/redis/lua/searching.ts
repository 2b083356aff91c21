import { SHELVES } from '../../shelves.js';

/** The most ids in one entry of `names`. */
const IDS_IN_ENTRY = 100;
const ENTRIES_AT_ONCE = 20;
const ENTRIES_SWEPT = 250;

/**
 * Writing the indexes of tags and names.
 *
 * | Key      | Type | Content                                                                      |
 * | -------- | ---- | ---------------------------------------------------------------------------- |
 * | `tags`   | zset | `<tag> <id>`, with each tag on its shelf: see store/shelves.ts               |
 * | `tagged` | hash | id → its tags, with spaces between them                                      |
 * | `names`  | zset | `<name>`, NUL, `<createdAt> <id> <id>…`, for neighbours that were added together |
 *
 * Every job has a name, so deleting a job does not touch `names`. An entry never changes, and a sweep removes it
 * once its jobs have all gone. The migration's entries have a minus before the time, and are for jobs up to then.
 */
export const INDEXING = /* lua */ `
local function indexNames(name, time, ids, first, last)
  local args, start = gathering('ZADD', base .. 'names'), name .. '\\0' .. format('%d ', time)
  for from = first, last, ${IDS_IN_ENTRY} do
    local size = #args
    args[size + 1], args[size + 2] = '0', start .. table.concat(ids, ' ', from, math.min(from + ${IDS_IN_ENTRY - 1}, last))
  end
end

local function indexTags(id, tags)
  local byId, byTag = gathering('HSET', base .. 'tagged'), gathering('ZADD', base .. 'tags')
  local size = #byId
  byId[size + 1], byId[size + 2] = id, tags
  size = #byTag
  for tag in string.gmatch(tags, '[^ ]+') do
    byTag[size + 1], byTag[size + 2], size = '0', tag .. ' ' .. id, size + 2
  end
end
`;

export const UNTAGGING = /* lua */ `
local function removeTags(ids)
  if call('EXISTS', base .. 'tagged') == 0 then return end
  local tagged, entries, size = {}, {}, 0
  for i, tags in ipairs(callAll('HMGET', base .. 'tagged', ids)) do
    if tags then
      local id, from = ids[i], 1
      tagged[#tagged + 1] = id
      repeat
        local space = string.find(tags, ' ', from, true)
        size = size + 1
        entries[size] = space and sub(tags, from, space) .. id or sub(tags, from) .. ' ' .. id
        from = space and space + 1
      until not from
    end
  end
  callAll('ZREM', base .. 'tags', entries)
  callAll('HDEL', base .. 'tagged', tagged)
end
`;

/** Reading and pruning them. The finders answer with ids, and with where to go on if there may be more. */
export const SEARCHING = /* lua */ `
local NAMES = base .. 'names'

-- Its time and its ids. Every job comes through here once, and a pattern is slower than a plain find.
local function wordsIn(entry)
  local find, ids, count = string.find, {}, 0
  local start = find(entry, '\\0', 1, true)
  local space = find(entry, ' ', start, true)
  local time = sub(entry, start + 1, space - 1)
  while space do
    start, space, count = space, find(entry, ' ', space + 1, true), count + 1
    ids[count] = sub(entry, start + 1, (space or 0) - 1)
  end
  return time, ids
end

-- Sorts after the entry and before the next.
local function placeAfter(entry)
  return match(entry, '^%Z*%z[^ ]* [^ ]*') .. '!'
end

local function findTagged(tag, after, limit)
  local ids, firstShelf, from = {}, match(after or '0 ', '^(%d+) (.*)')
  for shelf = tonumber(firstShelf), ${SHELVES - 1} do
    local shelved = shelf == 0 and tag or shelf .. ',' .. tag
    local entries = call('ZRANGEBYLEX', base .. 'tags', '(' .. shelved .. ' ' .. from, '(' .. shelved .. '!', 'LIMIT', '0', limit - #ids)
    for _, entry in ipairs(entries) do ids[#ids + 1] = sub(entry, #shelved + 2) end
    if #ids == limit then return ids, shelf .. ' ' .. ids[limit] end
    from = ''
  end
  return ids, false
end

local function findNamed(name, after, limit)
  local found, isFound, passed = {}, {}, 0
  after = after or name .. '\\0'
  repeat
    local entries = call('ZRANGEBYLEX', NAMES, '[' .. after, '(' .. name .. '\\1', 'LIMIT', '0', '${ENTRIES_AT_ONCE}')
    for _, entry in ipairs(entries) do
      if passed >= limit then return found, after end
      local time, ids = wordsIn(entry)
      for _, job in ipairs(loadJobs(ids)) do
        -- Otherwise the entry is about a push that was skipped, or about an earlier job with this id.
        local isListed = job and (job.createdAt == time or tonumber(job.createdAt) <= -time)
        if isListed and not isFound[job] and match(contentOf(job), '^%Z*') == name then
          found[#found + 1], isFound[job] = job.id, true
        end
      end
      after, passed = placeAfter(entry), passed + #ids
    end
  until #entries < ${ENTRIES_AT_ONCE}
  return found, false
end

local function isSpent(entry)
  if call('HSTRLEN', JOBS, match(sub(entry, -65), '[^ ]*$')) > 0 then return false end
  local _, ids = wordsIn(entry)
  for _, text in ipairs(callAll('HMGET', JOBS, ids)) do
    if text then return false end
  end
  return true
end

-- Goes round the index, a part at each sweep. It hurries while it finds much, or once the index has grown
-- by a quarter since the last round, so that entries which live long do not shield the spent ones.
local function pruneNames()
  local after, sizeBefore = unpack(call('HMGET', META, 'namesSweptTo', 'namesLeft'))
  local entries, spent = call('ZRANGEBYLEX', NAMES, after and '[' .. after or '-', '+', 'LIMIT', '0', '${ENTRIES_SWEPT}'), {}
  for _, entry in ipairs(entries) do
    if isSpent(entry) then spent[#spent + 1] = entry end
  end
  callAll('ZREM', NAMES, spent)
  local size = call('ZCARD', NAMES)
  if #entries == ${ENTRIES_SWEPT} then
    call('HSET', META, 'namesSweptTo', placeAfter(entries[#entries]))
    return #spent * 4 >= #entries or size > 1.25 * (sizeBefore or 0)
  end
  if after then
    call('HDEL', META, 'namesSweptTo')
    call('HSET', META, 'namesLeft', size)
  end
  return after and #spent > 0
end
`;
