/**
 * Text is kept as bytes. No collation that MySQL and MariaDB share tells "a" from "a ", and bytes
 * come back the same whatever character set a connection has.
 *
 * A duplicate key locks the gap before it. Keys descend, so that this is never where jobs without one are added.
 */
export function createTables(prefix: string): string[] {
  return [
    `CREATE TABLE IF NOT EXISTS ${prefix}_jobs (
  id VARBINARY(64) NOT NULL PRIMARY KEY,
  queue VARBINARY(400) NOT NULL,
  state TINYINT NOT NULL,
  sort_rank INT NOT NULL,
  at BIGINT NOT NULL,
  lease_until BIGINT NOT NULL DEFAULT 0,
  worker VARBINARY(1000),
  token BIGINT NOT NULL,
  attempts BIGINT NOT NULL DEFAULT 0,
  priority INT NOT NULL,
  due_at BIGINT NOT NULL,
  created_at BIGINT NOT NULL,
  expires_at BIGINT,
  lane VARBINARY(64),
  unique_key VARBINARY(64),
  until_taken TINYINT NOT NULL,
  has_records TINYINT NOT NULL DEFAULT 0,
  name VARBINARY(400) NOT NULL,
  meta LONGBLOB,
  data LONGBLOB NOT NULL,
  KEY by_order (queue, state, sort_rank, at, id),
  KEY by_lane (lane, state, priority DESC, at, id),
  UNIQUE KEY by_key (unique_key DESC)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC`,
    `CREATE TABLE IF NOT EXISTS ${prefix}_records (
  name VARBINARY(200) NOT NULL PRIMARY KEY,
  expires_at BIGINT,
  value LONGBLOB,
  KEY by_expiry (expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC`,
    `CREATE TABLE IF NOT EXISTS ${prefix}_meta (
  name VARBINARY(64) NOT NULL PRIMARY KEY,
  value VARBINARY(64) NOT NULL
) ENGINE = InnoDB`,
    `INSERT INTO ${prefix}_meta VALUES ('identity', UUID()), ('version', '0') ON DUPLICATE KEY UPDATE name = name`,
  ];
}
