// What stands at the head of each queue, and the promotion of jobs whose time has come.
import type { Take } from '../contract.js';
import { NEVER } from '../jobs.js';
import type { RecordRef } from '../records.js';
import { forList, fromWhere, inputOf, statementParts } from './batches.js';
import type { Cursor } from './cursors.js';
import type { Dialect } from './dialect.js';
import { IN_ORDER, reached, STATE } from './job-rows.js';
import { nameOf } from './records.js';
import { NOTHING, raw, sql, textOf, textOrNull, type Program, type Row, type Sql } from './statement.js';
import { all } from './together.js';

/** Only these are promoted by one take, so that a flood of due jobs does not stall it. */
export const MAX_PROMOTED = 10_000;

/** For a delayed or waiting job, and for an admitted one whose lease has lapsed. MySQL assigns in order. */
export const PROMOTION = sql`sort_rank = 0 - priority,
  at = CASE WHEN is_limited = 1 AND held_by IS NULL THEN due_at ELSE at END,
  state = CASE WHEN is_limited = 1 AND held_by IS NULL THEN ${STATE.limited} ELSE ${STATE.pending} END`;

export interface QueueHead {
  queue: string;
  /** The earliest of its delayed and waiting jobs. */
  nextAt: number;
  /** One can be taken; for the cursor's queue, one of a higher priority than the cursor's. */
  hasPending: boolean;
  /** An admitted job's lease has lapsed, or there is a limited job and the take stops at those. */
  hasLimited: boolean;
}

export interface Outlook {
  now: number;
  /** The value of the `onlyIf` record. */
  guard: string | null;
  /** With a cursor, only as far as its queue: mostly the take ends there. */
  heads: QueueHead[];
}

const EMPTY_HEAD: Row = [null, null, null, null];

type Looking = Pick<Take, 'queues' | 'limit' | 'admitted' | 'onlyIf'>;

/** A worker looks at the same things round after round, and the statement takes about as long to build as to run. */
const lastLooks = new WeakMap<Dialect, { subject: string; statements: Sql[] }>();

/** Reads the clock, the `onlyIf` record and the heads of the queues, in one round trip. */
export function* look(dialect: Dialect, take: Looking | undefined, cursor: Cursor | null): Program<Outlook> {
  const { onlyIf, admitted }: Partial<Looking> = take ?? {};
  const queues = take?.limit
    ? take.queues.slice(0, cursor ? take.queues.indexOf(cursor.queue) + 1 : Infinity)
    : [];
  const subject = `${!admitted} ${onlyIf && nameOf(onlyIf)} ${cursor?.place.priority}\n${queues.join('\n')}`;
  let last = lastLooks.get(dialect);
  if (last?.subject !== subject) {
    last = { subject, statements: lookAt(dialect, { queues, onlyIf, admitted }, cursor) };
    lastLooks.set(dialect, last);
  }
  const answers = yield* all(last.statements);
  const row = answers.at(-1)![0]!;
  const heads = queues.map((queue) => toHead(queue, EMPTY_HEAD));
  for (const rows of answers.slice(0, -1))
    for (const each of rows) heads[Number(each[4])] = toHead(queues[Number(each[4])]!, each);
  if (queues.length > 0) heads[queues.length - 1] = toHead(queues.at(-1)!, row);
  return { now: Number(row.at(-2)), guard: textOrNull(row.at(-1)), heads };
}

function toHead(queue: string, [delayed, waiting, pending, limited]: Row): QueueHead {
  return {
    queue,
    nextAt: earliest(delayed, waiting),
    hasPending: pending !== null,
    hasLimited: limited !== null,
  };
}

/** The last queue has a statement of its own. The others are rows of input, so that the server plans only once for all. */
function lookAt(
  dialect: Dialect,
  { queues, onlyIf, admitted }: Omit<Looking, 'limit'>,
  cursor: Cursor | null,
): Sql[] {
  const { now, jobsBy } = dialect;
  const findsOne = (queue: Sql, condition: Sql): Sql =>
    sql`(SELECT 1 FROM ${jobsBy.order} WHERE queue = ${queue} AND ${condition} AND lease_ends_at <= ${now} LIMIT 1)`;
  const headOf = (queue: Sql, isInput: boolean, ranks = NOTHING): Sql => {
    const inState = (state: Sql): Sql => findsOne(queue, sql`state = ${state}`);
    // After a name that comes from another table, MySQL seeks by equalities only.
    const limited = admitted
      ? inState(STATE.admitted)
      : isInput
        ? sql`COALESCE(${inState(STATE.limited)}, ${inState(STATE.admitted)})`
        : findsOne(queue, sql`state >= ${STATE.limited}`);
    return sql`${nextTimes(dialect, queue, isInput)}, ${findsOne(queue, sql`state = ${STATE.pending} ${ranks}`)} AS pending,
      ${limited} AS limited,`;
  };

  const ahead = statementParts([...queues.slice(0, -1).entries()], dialect.maxInputRows).map((part) => {
    const { source, values } = inputOf(dialect, part, {
      queue: ['text', ([, queue]) => queue],
      index: ['number', ([index]) => index],
    });
    const hasJobs = sql`(SELECT 1 FROM ${jobsBy.order} WHERE queue = ${values.queue} LIMIT 1) = 1`;
    return sql`SELECT ${headOf(values.queue, true)} ${values.index} AS place ${fromWhere({ source }, hasJobs)}`;
  });
  const outranks = cursor ? sql`AND sort_rank < ${0 - cursor.place.priority}` : NOTHING;
  const lastHead = queues.length > 0 ? headOf(sql`${queues.at(-1)!}`, false, outranks) : NOTHING;
  const guard = onlyIf ? guardOf(dialect, onlyIf) : null;
  return [...ahead, sql`SELECT ${lastHead} ${now} AS clock, ${guard} AS guard`];
}

export function guardOf(dialect: Dialect, record: RecordRef): Sql {
  return sql`(SELECT content FROM ${dialect.recordsBy.name} WHERE name = ${nameOf(record)})`;
}

export function takeable(queue: string, now: Sql | number, state = STATE.pending): Sql {
  return sql`queue = ${queue} AND state = ${state} AND lease_ends_at <= ${now}`;
}

export function needsPromotion({ nextAt, hasLimited }: QueueHead, now: number): boolean {
  return nextAt <= now || hasLimited;
}

export function* promote(
  dialect: Dialect,
  { queue, nextAt, hasLimited }: QueueHead,
  now: number,
): Program<void> {
  const conditions = [
    ...(nextAt <= now ? [reached(queue, STATE.delayed, now), reached(queue, STATE.waiting, now)] : []),
    ...(hasLimited ? [takeable(queue, now, STATE.admitted)] : []),
  ];
  const due = yield* all(conditions.map((condition) => dialect.claim(raw('id'), condition, MAX_PROMOTED)));
  yield* forList(
    dialect,
    due.flat().map(([id]) => textOf(id)),
    (oneOf) => sql`UPDATE ${dialect.jobsBy.id} SET ${PROMOTION} WHERE id ${oneOf}`,
  );
}

export function* readNextAt(dialect: Dialect, queue: string): Program<number> {
  const [row] = yield sql`SELECT ${nextTimes(dialect, sql`${queue}`)}`;
  return earliest(row![0], row![1]);
}

function nextTimes(dialect: Dialect, queue: Sql, isInput = false): Sql {
  // MySQL would sort without the queue in the order if that is input, and MariaDB with it if it is not.
  const order = isInput ? raw('ORDER BY queue, state, sort_rank, at') : IN_ORDER;
  const first = (state: Sql): Sql =>
    sql`(SELECT at FROM ${dialect.jobsBy.order} WHERE queue = ${queue} AND state = ${state} ${order} LIMIT 1)`;
  return sql`${first(STATE.delayed)} AS delayed_at, ${first(STATE.waiting)} AS waiting_at`;
}

function earliest(delayed: unknown, waiting: unknown): number {
  return Math.min(Number(delayed ?? NEVER), Number(waiting ?? NEVER));
}
