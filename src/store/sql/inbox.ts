import { newId } from '../../support/ids.js';
import { PLAIN_JOB, type NewJob } from '../jobs.js';
import { INBOX_ROW, inboxNumberOf, type InboxRow } from '../sql-access.js';
import { add } from './add.js';
import type { Dialect } from './dialect.js';
import { withoutGroups } from './name-groups.js';
import { join, raw, sql, textOf, textOrNull, type Program } from './statement.js';
import { all } from './together.js';

/** For a row's data, and so for what one statement has to carry. The table refuses more. */
export const MAX_INBOX_BYTES = 4 * 2 ** 20;

const AT_ONCE = 500;
const ID_DIGITS = 19;

export function* hasInboxRows(dialect: Dialect): Program<boolean> {
  return (yield sql`SELECT id FROM ${dialect.inbox.table} ORDER BY id LIMIT 1`).length > 0;
}

/** One statement, since a row may be taken between two. */
export function* lastUnread(dialect: Dialect, queue: string): Program<number | undefined> {
  const [row] = yield sql`SELECT (SELECT MAX(id) FROM ${dialect.inbox.table}) AS waiting,
    (SELECT MAX(id) FROM ${dialect.jobs} WHERE name = ${INBOX_ROW} AND queue = ${queue}) AS taken`;
  const numbers = row!.flatMap((id) => (id === null ? [] : inboxNumberOf(textOf(id))));
  return numbers.length > 0 ? Math.max(...numbers) : undefined;
}

/** Turns the first rows of the inbox into jobs of a queue, in their order. Only one of these may run at a time. */
export function* takeInbox(dialect: Dialect, queue: string): Program<void> {
  const { table, bytes, runAt } = dialect.inbox;
  const sizes = yield sql`SELECT id, ${dialect.byteLength(raw('data'))} AS size FROM ${table}
    ORDER BY id ${dialect.limit(AT_ONCE)}`;
  let total = 0;
  const fitting = sizes.filter(
    ([, size], index) => (total += Number(size)) <= MAX_INBOX_BYTES || index === 0,
  );
  if (fitting.length === 0) return;

  const ids = fitting.map(([id]) => dialect.typed(Number(id), 'number'));
  const rows = yield sql`SELECT id, ${bytes('job')} AS job, ${bytes('queue')} AS queue, ${runAt} AS run_at,
    ${bytes('data')} AS data FROM ${table} WHERE id IN (${join(ids)}) ORDER BY id`;
  const jobs = rows.map(([id, job, own, time, data]): NewJob => {
    const row: InboxRow = { job: textOf(job), queue: textOrNull(own), runAt: textOrNull(time) };
    // A table that has been emptied may count from 1 again.
    const unique = `${textOf(id).padStart(ID_DIGITS, '0')}.${newId()}`;
    return {
      ...PLAIN_JOB,
      id: unique,
      queue,
      name: INBOX_ROW,
      data: textOrNull(data) ?? '',
      meta: JSON.stringify(row),
    };
  });
  // These tables may be an outbox, which nobody sweeps.
  yield* add(withoutGroups(dialect), jobs);
  // One by one: for a list MySQL scans a small table, and so waits for rows that are not committed.
  yield* all(ids.map((id) => sql`DELETE FROM ${table} WHERE id = ${id}`));
}
