// Every job has a name, and an entry for each in the index of names would slow a bulk push by a tenth. So jobs of one
// name that are inserted together form a group, which that index leaves out. A row of the table of groups stands for
// a range of their ids. It never changes, and a sweep removes it once those jobs have all gone.
import { chunks } from '../../support/async.js';
import type { NewJob } from '../jobs.js';
import { deleteRows, inputOf } from './batches.js';
import type { Dialect } from './dialect.js';
import { join, raw, sql, textOf, type Program, type Sql } from './statement.js';

/** Fewer jobs are quicker to index one by one. */
const SMALLEST_GROUP = 16;
/** Its ranges have to fit one statement. */
export const LARGEST_GROUP = 5000;
const JOBS_IN_A_RANGE = 100;
const RANGES_SWEPT = 250;
const SWEPT_TO = 'names_swept_to';

export interface NameGroup {
  /** What its jobs have in the column `name_group`. */
  number: number;
  /** Has to be in one transaction with the insert of the jobs. */
  insert: Sql;
}

/** Places sort by their first id, and that of a job which has an entry of its own is its id. */
export interface Range {
  place: string;
  size: number;
  /** For `inRange`. */
  bounds: string[];
}

const keyOf = (name: string, place: string): string => `${name}\n${place}`;

export function withoutGroups(dialect: Dialect): Dialect {
  return { ...dialect, nameGroups: undefined };
}

export function nameGroupOf(dialect: Dialect, jobs: readonly NewJob[]): NameGroup | undefined {
  const { name } = jobs[0]!;
  if (!dialect.nameGroups || jobs.length < SMALLEST_GROUP || jobs.some((job) => job.name !== name))
    return undefined;
  const ids = jobs.map(({ id }) => id).sort();
  if (ids.some((id, index) => id === ids[index + 1])) return undefined;
  const number = Math.floor(Math.random() * 2 ** 31);
  const { from, values } = inputOf(dialect, [...chunks(ids, JOBS_IN_A_RANGE)], {
    name: ['text', (range) => keyOf(name, `${range[0]!} ${number}`)],
    first_id: ['text', (range) => range[0]!],
    last_id: ['text', (range) => range.at(-1)!],
    size: ['number', (range) => range.length],
    number: ['number', () => number],
  });
  const columns = raw(Object.keys(values).join(', '));
  return {
    number,
    insert: sql`INSERT INTO ${dialect.nameGroups} (${columns}) SELECT ${join(Object.values(values))} ${from}`,
  };
}

/** The end of a SELECT of a range's jobs. */
export function inRange({ jobsBy }: Dialect, first: Sql, last: Sql, number: Sql): Sql {
  return sql`FROM ${jobsBy.id} WHERE id >= ${first} AND id <= ${last} AND name_group = CAST(${number} AS integer)`;
}

function hasJobs(dialect: Dialect): Sql {
  return sql`(SELECT 1 ${inRange(dialect, raw('first_id'), raw('last_id'), raw('number'))} LIMIT 1)`;
}

/** A name's next ranges that still have jobs. */
export function* readRanges(dialect: Dialect, name: string, after: string, limit: number): Program<Range[]> {
  if (!dialect.nameGroups) return [];
  const rows = yield sql`SELECT first_id, last_id, number, size FROM ${dialect.nameGroups}
    WHERE name > ${keyOf(name, after)} AND name < ${`${name}\v`} AND ${hasJobs(dialect)} = 1
    ORDER BY name ${dialect.limit(limit)}`;
  return rows.map((row) => {
    const bounds = row.slice(0, 3).map(textOf);
    return { place: `${bounds[0]!} ${bounds[2]!}`, size: Number(row[3]), bounds };
  });
}

/** Goes round the table, a part at each sweep by any process. True if it finds much, or starts again. */
export function* sweepRanges(dialect: Dialect): Program<boolean> {
  const { nameGroups, meta } = dialect;
  if (!nameGroups) return false;
  const [place] = yield sql`SELECT value FROM ${meta} WHERE name = ${SWEPT_TO}`;
  const after = textOf(place?.[0] ?? '');
  const rows = yield sql`SELECT name, ${hasJobs(dialect)} AS has_jobs FROM ${nameGroups}
    WHERE name > ${after} ORDER BY name ${dialect.limit(RANGES_SWEPT)}`;
  const spent = rows.filter((row) => row[1] === null).map(([name]) => textOf(name));
  yield* deleteRows(dialect, 'name_groups', spent);
  const next = rows.length < RANGES_SWEPT ? '' : textOf(rows.at(-1)![0]);
  if (next === after) return false;
  yield sql`INSERT INTO ${meta} (name, value) VALUES (${SWEPT_TO}, ${next})
    ON CONFLICT (name) DO UPDATE SET value = excluded.value`;
  return next === '' || 4 * spent.length >= rows.length;
}
