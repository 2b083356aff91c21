import type { Take } from '../contract.js';
import { NEVER, type JobRef } from '../jobs.js';
import type { Cursor } from '../sql/cursors.js';
import type { Promoted, Round } from '../sql/dialect.js';
import { nameOf } from '../sql/records.js';
import { NOTHING, raw, sql, textOrNull, type Program, type Row, type Sql } from '../sql/statement.js';
import { toTakenJob } from '../sql/take.js';
import { finalStatement } from '../sql/together.js';
import type { Bookmark, Bookmarks } from './bookmarks.js';
import type { Names } from './schema.js';

/** A transaction that has been open for longer may keep many dead index entries, which a calm take would walk past. */
const MOST_TRANSACTIONS_BEHIND = 100;

/** The function's last row. */
interface Summary {
  now: number;
  stoppedBy: Round['stoppedBy'];
  nextAt: number;
  hasPromoted: boolean;
  /** The transaction had written before the call. */
  hadWritten: boolean;
  unfinished: string[];
  /** For the queues that were looked at. */
  bookmarks: string[];
}

export function* callTake(
  names: Names,
  bookmarks: Bookmarks,
  finished: readonly JobRef[],
  take: Take | undefined,
  cursor: Cursor | null,
): Program<Round> {
  const { worker = '', queues = [], limit = 0, lease = 0, admitted, onlyIf } = take ?? {};
  const { priority = 0, at = 0, id = '' } = cursor?.place ?? {};
  const used = queues.map((queue) => bookmarks.find('queue', queue));
  const fronts = admitted ? [] : queues.map((queue) => bookmarks.find('limited', queue));
  const calm = cursor && !admitted ? calmUpTo(queues.indexOf(cursor.queue), queues, used) : null;
  const rows =
    yield* finalStatement(sql`SELECT * FROM ${raw(names.take)}(${JSON.stringify(queues)}, ${linesOf(used)}, ${limit},
    ${admitted ? listOf(admitted) : null}, ${finished.length > 0 ? listOf(finished) : null}, ${worker}, ${lease},
    ${onlyIf ? nameOf(onlyIf) : null}, ${onlyIf?.value ?? null}, ${cursor?.queue ?? null}, ${0 - priority}, ${at}, ${id}, ${linesOf(fronts)}
    ${calm ?? NOTHING})`);
  const summary = toSummary(rows.at(-1)!);
  const { now, stoppedBy, nextAt } = summary;
  summary.bookmarks.forEach((text, index) => bookmarks.move('queue', queues[index]!, used[index], text));
  return {
    now,
    jobs: rows.slice(0, -1).map((row) => toTakenJob(row, worker, now)),
    stoppedBy: take ? stoppedBy : null,
    nextAt: stoppedBy === 'empty' && nextAt < NEVER ? nextAt : null,
    unfinished: new Set(summary.unfinished),
  };
}

export function* callPromote(
  names: Names,
  bookmarks: Bookmarks,
  queues: readonly string[],
): Program<Promoted> {
  const used = queues.map((queue) => bookmarks.find('queue', queue));
  const [row] =
    yield sql`SELECT * FROM ${raw(names.take)}(${JSON.stringify(queues)}, ${linesOf(used)}, NULL, '')`;
  const summary = toSummary(row!);
  // Were an earlier promotion rolled back, its jobs would return to their old places unnoticed.
  if (!summary.hadWritten)
    summary.bookmarks.forEach((text, index) => bookmarks.move('queue', queues[index]!, used[index], text));
  return summary;
}

/** The function's last arguments, if the bookmarks allow them. */
function calmUpTo(
  last: number,
  queues: readonly string[],
  bookmarks: readonly (Bookmark | undefined)[],
): Sql | null {
  let until = NEVER;
  let [unseenFrom, newest] = [Infinity, 0];
  for (let index = 0; index <= last; index++) {
    const [since, open, timedAt, lapseAt, limitedRank] = bookmarks[index]?.text.split(' ') ?? [];
    if (since === undefined || limitedRank !== undefined) return null;
    until = Math.min(until, Number(timedAt), Number(lapseAt));
    newest = Math.max(newest, Number(since));
    unseenFrom = Math.min(unseenFrom, Number(since), ...(JSON.parse(`[${open!.slice(1, -1)}]`) as number[]));
  }
  if (newest - unseenFrom > MOST_TRANSACTIONS_BEHIND) return null;
  return sql`, ${queues.slice(0, last + 1).join('\n')}, ${unseenFrom}, ${until}`;
}

function listOf(jobs: readonly JobRef[]): string {
  const shared = jobs[0]?.token;
  if (shared === undefined) return '';
  const isShared = /^\d{1,18}$/.test(shared) && jobs.every(({ token }) => token === shared);
  return `${jobs.map(({ id }) => id).join()}\n${isShared ? shared : `\n${jobs.map(({ token }) => token).join()}`}`;
}

function linesOf(bookmarks: readonly (Bookmark | undefined)[]): string {
  return bookmarks.map((bookmark) => bookmark?.text ?? '').join('\n');
}

function toSummary([fields, unfinished, bookmarks]: Row): Summary {
  const [now, stoppedBy, nextAt, hasPromoted, hadWritten] = (fields as string).split(' ');
  return {
    now: Number(now),
    stoppedBy: stoppedBy as Round['stoppedBy'],
    nextAt: Number(nextAt),
    hasPromoted: hasPromoted === 't',
    hadWritten: hadWritten === 't',
    unfinished: textOrNull(unfinished)?.split(' ') ?? [],
    bookmarks: textOrNull(bookmarks)?.split('\n') ?? [],
  };
}
