// The first jobs of lanes and lines, and the first limited jobs of queues.
import { groupBy } from '../../support/collections.js';
import type { Head, Read } from '../contract.js';
import type { JobHeader } from '../jobs.js';
import { statementParts } from './batches.js';
import type { Dialect, ListKind } from './dialect.js';
import { HEADER, STATE, toHeader } from './job-rows.js';
import { raw, sql, textOf, type Program, type Sql } from './statement.js';
import { all } from './together.js';

const LISTS = {
  lane: { column: 'lane', index: 'lane', condition: 'held_by IS NULL', order: 'priority DESC', time: 'turn' },
  line: { column: 'line', index: 'line', condition: 'true', order: 'priority DESC', time: 'due_at' },
  limited: {
    column: 'queue',
    index: 'order',
    condition: `state = ${STATE.limited.text}`,
    order: 'sort_rank',
    time: 'at',
  },
} as const;

export function* readLists(dialect: Dialect, kind: ListKind, heads: readonly Head[]): Program<JobHeader[][]> {
  const limits = new Map<string, number>();
  for (const { name, limit } of heads) if (limit > (limits.get(name) ?? 0)) limits.set(name, limit);
  if (limits.size === 0) return heads.map(() => []);
  const wanted = [...limits].map(([name, limit]) => ({ name, limit }));
  const jobs = dialect.readLists
    ? (yield* dialect.readLists(kind, wanted)).flat().map((row) => toHeader(row))
    : yield* readHeads(dialect, kind, wanted);
  const byName = groupBy(jobs, (job) => job[LISTS[kind].column]);
  return heads.map(({ name, limit }) => byName.get(name)?.slice(0, limit) ?? []);
}

function* readHeads(dialect: Dialect, kind: ListKind, heads: readonly Head[]): Program<JobHeader[]> {
  const { column, index, condition, order, time } = LISTS[kind];
  const columns = sql`${HEADER}, ${raw(time)} AS place`;
  const first = (
    selected: Sql,
    name: Sql,
    size: number,
  ): Sql => sql`SELECT ${selected} FROM ${dialect.jobsBy[index]}
    WHERE ${raw(column)} = ${name} AND ${raw(`${column} IS NOT NULL AND ${condition} ORDER BY ${order}, ${time}, id`)}
    ${dialect.limit(size)}`;
  // The columns take longer to parse than a short list to read, so they are named once for all the lists.
  const firstOfEach = (some: readonly Head[], size: number): Sql => {
    const ids = dialect.forEach(
      some.map(({ name }) => [name]),
      (name) => first(raw('id AS found_id'), name, size),
    );
    return sql`SELECT ${columns} FROM (${ids}) AS found CROSS JOIN ${dialect.jobsBy.id} ON id = found_id`;
  };
  // Limits are rounded up to a power of two, so that few statements serve many different ones.
  const bySize = groupBy(heads, ({ limit }) => 2 ** Math.ceil(Math.log2(limit)));
  const answers = yield* all(
    heads.length === 1
      ? [first(columns, sql`${heads[0]!.name}`, heads[0]!.limit)]
      : [...bySize].flatMap(([size, alike]) =>
          statementParts(alike, dialect.maxQueries).map((part) => firstOfEach(part, size)),
        ),
  );
  return answers
    .flat()
    .map((row) => ({ job: toHeader(row), time: Number(row[2]) }))
    .sort((a, b) => b.job.priority - a.job.priority || a.time - b.time || (a.job.id < b.job.id ? -1 : 1))
    .map(({ job }) => job);
}

export function* readLaneNames(dialect: Dialect, page: Read['laneNames']): Program<string[]> {
  if (!page?.limit) return [];
  return (yield dialect.laneNames(page.after, page.limit)).map(([name]) => textOf(name));
}
