/** Each command that the scripts depend on, with the fewest arguments that it takes. */
// prettier-ignore
export const SCRIPT_COMMANDS = {
  TIME: 0, DEL: 1, EXISTS: 1, RENAME: 2, SET: 2, TYPE: 1, UNLINK: 1,
  HDEL: 2, HGET: 2, HGETALL: 1, HKEYS: 1, HMGET: 2, HSCAN: 2, HSET: 3, HSTRLEN: 2,
  LINDEX: 2, LLEN: 1, LPOP: 1, LPOS: 2, LRANGE: 3, LREM: 3, RPUSH: 2,
  SADD: 2, SMEMBERS: 1, SMISMEMBER: 2, SREM: 2,
  ZADD: 3, ZCARD: 1, ZCOUNT: 3, ZLEXCOUNT: 3, ZPOPMAX: 1, ZRANGE: 3, ZRANGEBYLEX: 3, ZRANGEBYSCORE: 3, ZREM: 2,
  ZREMRANGEBYRANK: 3, ZREVRANGEBYLEX: 3, ZSCORE: 2,
};

// The wait for a lock is the one command that is sent by itself.
const LUA_TABLE = Object.entries({ ...SCRIPT_COMMANDS, BLPOP: 2 }).map(
  ([command, count]) => `${command} = ${count}`,
);

/**
 * Sets `denied` to the commands that the user may not run, and `mayPublish`. Redis does not undo a
 * script that is refused halfway, so this is asked before any job is touched. Redis 6.2 cannot be asked.
 */
export const CHECK_PERMISSIONS = /* lua */ `
local function isAllowed(...)
  local isKnown, allowed = pcall(redis.acl_check_cmd, ...)
  return allowed or not isKnown
end
local denied, key = {}, KEYS[1] .. 'meta'
for command, count in pairs({ ${LUA_TABLE.join(', ')} }) do
  if not isAllowed(command, unpack({ key, key, key, key }, 1, count)) then denied[#denied + 1] = command end
end
local mayPublish = isAllowed('PUBLISH', KEYS[1] .. 'wake:default', '')
`;

/** The advice to give the user some ACL rules. */
export function grant(rules: string): string {
  return `Allow it with: ACL SETUSER <user> ${rules}`;
}
