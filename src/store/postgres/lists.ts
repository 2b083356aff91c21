// A list's bookmark has the place of the last job that was read if there may be more, and the ids of those read.
// Whatever is in the list now is one of those jobs, or has moved since, or comes after that place.
import type { Head } from '../contract.js';
import type { ListKind } from '../sql/dialect.js';
import { HEADER, STATE_CODES } from '../sql/job-rows.js';
import { raw, sql, textOf, type Program, type Row, type Sql } from '../sql/statement.js';
import { all } from '../sql/together.js';
import { MOVED_WITHIN, movedSince, SNAPSHOT, type Bookmarks } from './bookmarks.js';
import type { Names } from './schema.js';

/** `spare` more jobs are read than wanted, to learn that a list ends where it is followed by many dead entries. */
const LISTS = {
  lane: { column: 'lane', rank: '0 - priority', time: 'turn', condition: 'held_by IS NULL', spare: 0 },
  line: { column: 'line', rank: '0 - priority', time: 'due_at', condition: 'true', spare: 2 },
  limited: {
    column: 'queue',
    rank: 'sort_rank',
    time: 'at',
    condition: `state = ${STATE_CODES.limited}`,
    spare: 16,
  },
} as const;

/** Three empty words. */
const NO_PLACE = '  ';

const READ_SNAPSHOT = raw(`SELECT ${SNAPSHOT}`);

/** As a bookmark with no snapshot, a place before all others, and no ids. */
const FROM_THE_START = '  -2000000 0 - ';

/** Selects the place and the ctid of the first `list_limit` jobs of the list `list_name`, by its `list_bookmark`. */
export function scanList(jobs: string, kind: ListKind): string {
  const { column, rank, time, condition } = LISTS[kind];
  const word = (index: number): string => `NULLIF(split_part(list_bookmark, ' ', ${index}), '')`;
  const end = `(CAST(${word(3)} AS integer), CAST(${word(4)} AS bigint), ${word(5)} COLLATE "C")`;
  const place = `${rank}, ${time}, id`;
  const moved = `SELECT ${place}, ctid FROM ${jobs} WHERE ${MOVED_WITHIN[column]} = list_name AND ${condition}`;
  // The second part is only run if the first has too few.
  return `SELECT * FROM ((
      SELECT DISTINCT * FROM (
        SELECT list_rank, list_time, list_id, list_row FROM unnest(string_to_array(${word(6)}, ',')) AS known_id, LATERAL (
          SELECT ${place}, ctid, ${column} = list_name AND ${condition} FROM ${jobs} WHERE id = known_id OFFSET 0
        ) AS known (list_rank, list_time, list_id, list_row, is_listed) WHERE is_listed
        UNION ALL ${movedSince(moved, word(1), word(2))} OFFSET 0
      ) AS places WHERE ${word(3)} IS NULL OR (list_rank, list_time, list_id) <= ${end} ORDER BY 1, 2, 3
    ) UNION ALL (
      SELECT ${place}, ctid FROM ${jobs}
      WHERE ${word(3)} IS NOT NULL AND ${column} = list_name AND ${condition} AND (${place}) > ${end} ORDER BY ${place}
    )) AS in_order LIMIT CAST(list_limit AS bigint)`;
}

/** See `Dialect.readLists`. */
export function listReader({ jobs }: Names, bookmarks: Bookmarks) {
  const scans = new Map(Object.keys(LISTS).map((kind) => [kind, raw(scanList(jobs, kind as ListKind))]));

  return function* (kind: ListKind, heads: readonly Head[]): Program<(readonly Row[])[]> {
    const used = heads.map(({ name }) => bookmarks.find(kind, name));
    const limits = heads.map(({ limit }) => Math.min(limit + LISTS[kind].spare, Number.MAX_SAFE_INTEGER));
    const [snapshot, rows] = yield* all([
      READ_SNAPSHOT,
      sql`SELECT found.*, list_index, list_id, concat_ws(' ', list_rank, list_time, list_id) FROM unnest(
        ${arrayOfLines(heads.map(({ name }) => name))}, ${arrayOfLines(limits)},
        ${arrayOfLines(used.map((bookmark) => bookmark?.text ?? FROM_THE_START))}
      ) WITH ORDINALITY AS lists (list_name, list_limit, list_bookmark, list_index),
      LATERAL (${scans.get(kind)!}) AS first, LATERAL (SELECT ${HEADER} FROM ${raw(jobs)} WHERE ctid = list_row OFFSET 0) AS found`,
    ]);
    const lists = heads.map((): Row[] => []);
    for (const row of rows!) lists[Number(row[2]) - 1]!.push(row);
    return lists.map((list, index) => {
      const { name, limit } = heads[index]!;
      const end = list.length === limits[index] ? textOf(list.at(-1)![4]) : NO_PLACE;
      bookmarks.move(
        kind,
        name,
        used[index],
        `${textOf(snapshot![0]![0])} ${end} ${list.map((row) => row[3]).join()}`,
      );
      return list.slice(0, limit);
    });
  };
}

function arrayOfLines(values: readonly (string | number)[]): Sql {
  return sql`string_to_array(${values.join('\n')}, chr(10))`;
}
