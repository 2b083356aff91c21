/**
 * What every script starts with. KEYS[1] is `{prefix}:`, which starts the name of each key:
 *
 * | Key               | Type | Content                                                              |
 * | ----------------- | ---- | -------------------------------------------------------------------- |
 * | `jobs`            | hash | id → the job's text (see encoding.ts). A take does not rewrite it.   |
 * | `data`            | hash | id → data too bulky to copy at each change                           |
 * | `holds`           | hash | id → lease, token and worker of a running job                        |
 * | `<state>:<queue>` | zset | positions, which sort as text                                        |
 * | `lapsed:<queue>`  | zset | positions of running jobs whose lease was found to have lapsed       |
 * | `lane:<lane>`     | zset | positions of parked jobs                                             |
 * | `unique`          | hash | unique key → id                                                      |
 * | `records:<group>` | hash | key → value                                                          |
 * | `expiries`        | zset | `<group> <key>` of records, scored by time                           |
 * | `linked`          | set  | ids that may occur in more than `jobs` and `holds` while they run    |
 * | `queues`          | set  | names                                                                |
 * | `meta`            | hash | `format`, and `nextLapse`, before which no lease lapses              |
 *
 * A full server refuses a script only if its first write could use memory. So whatever has to work
 * while the server is full, in order to empty it, removes something first.
 */
export const PRELUDE = /* lua */ `
local call, format, sub = redis.call, string.format, string.sub
local base, input = KEYS[1], cjson.decode(ARGV[1])
local JOBS, HOLDS, LINKED, META = base .. 'jobs', base .. 'holds', base .. 'linked', base .. 'meta'
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function append(list, items)
  local size = #list
  for i = 1, #items do list[size + i] = items[i] end
  return list
end

-- One command for any number of arguments, in pieces that fit Lua's stack. Sums or joins the replies.
local function callAll(command, key, args)
  local result
  for first = 1, #args, 4000 do
    local reply = call(command, key, unpack(args, first, math.min(first + 3999, #args)))
    if not result then result = reply
    elseif type(reply) == 'table' then append(result, reply)
    else result = result + reply end
  end
  return result or {}
end

local function indexKey(state, queue)
  return base .. state .. ':' .. queue
end

local function idInRanked(position)
  return sub(position, 23)
end
`;
