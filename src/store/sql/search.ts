// A job's row has its tags, with spaces between them. The table of tags is their index: each of its
// rows is a tag, a space and an id.
import type { Search, Searched } from '../contract.js';
import type { JobHeader } from '../jobs.js';
import { onShelf } from '../shelves.js';
import { deleteRows, forEach, forList, inputOf, statementParts } from './batches.js';
import type { Dialect } from './dialect.js';
import { HEADER, toHeader } from './job-rows.js';
import { inRange, readRanges } from './name-groups.js';
import { sql, textOf, textOrNull, type Program } from './statement.js';
import { all, together } from './together.js';

export interface Tagged {
  id: string;
  tags: string | null;
}

function entriesOf(jobs: readonly Tagged[]): string[] {
  const entries: string[] = [];
  for (const { id, tags } of jobs) if (tags) for (const tag of tags.split(' ')) entries.push(`${tag} ${id}`);
  return entries;
}

/** It goes by what is stored, since an insert passes over some jobs without saying which. */
export function* indexTags(dialect: Dialect, ids: readonly string[]): Program<void> {
  const rows = yield* forList(
    dialect,
    ids,
    (oneOf) => sql`SELECT id, tags FROM ${dialect.jobsBy.id} WHERE id ${oneOf}`,
  );
  const entries = entriesOf(rows.map(([id, tags]) => ({ id: textOf(id), tags: textOrNull(tags) })));
  for (const chunk of statementParts(entries.sort(), dialect.maxInputRows, ({ length }) => length)) {
    const { from, values } = inputOf(dialect, chunk, { name: ['text', (entry) => entry] });
    yield sql`INSERT INTO ${dialect.tags} (name) SELECT ${values.name} ${from} ${dialect.onConflict.skipTag}`;
  }
}

export function* removeTags(dialect: Dialect, jobs: readonly Tagged[]): Program<void> {
  yield* deleteRows(dialect, 'tags', entriesOf(jobs));
}

export function* search(dialect: Dialect, request: Search): Program<Searched> {
  const find = request.by === 'tag' ? findTagged : findNamed;
  const [found, now] = yield* together(find(dialect, request), readClock(dialect));
  return { ...found, now };
}

function* readClock(dialect: Dialect): Program<number> {
  return Number((yield sql`SELECT ${dialect.now} AS clock`)[0]![0]);
}

/** By id, except that a range of a group stands as a whole where its first id does. */
function* findNamed(dialect: Dialect, { value, after = '', limit }: Search): Program<Omit<Searched, 'now'>> {
  const [[loners], ranges] = yield* together(
    all([sql`${dialect.named(HEADER, value, after.split(' ')[0]!)} ${dialect.limit(limit)}`]),
    readRanges(dialect, value, after, limit),
  );
  const headers = loners!.map((row) => toHeader(row));
  const entries = [...headers.map(({ id }) => ({ place: id, size: 1 })), ...ranges];
  entries.sort((a, b) => (a.place < b.place ? -1 : 1));
  let count = 0;
  const last = entries.find(({ size }) => (count += size) >= limit)?.place;
  const isReached = (place: string): boolean => last === undefined || place <= last;
  const grouped = yield* forEach(
    dialect,
    ranges.filter(({ place }) => isReached(place)).map(({ bounds }) => bounds),
    (from, to, number) => sql`SELECT ${HEADER} ${inRange(dialect, from, to, number)}`,
  );
  const jobs = [...headers.filter(({ id }) => isReached(id)), ...grouped.map((row) => toHeader(row))];
  return { jobs: jobs.sort(byId), next: last ?? null };
}

function byId(a: JobHeader, b: JobHeader): number {
  return a.id < b.id ? -1 : 1;
}

/** In the order of shelves, and on each of ids. */
function* findTagged(
  dialect: Dialect,
  { value, after = '0 ', limit }: Search,
): Program<Omit<Searched, 'now'>> {
  const [firstShelf, afterId] = after.split(' ');
  const ids: string[] = [];
  let shelf = Number(firstShelf);
  for (let from = afterId!; shelf < dialect.tagShelves; shelf++, from = '') {
    const tag = onShelf(shelf, value);
    const entries = yield sql`SELECT name FROM ${dialect.tags}
      WHERE name > ${`${tag} ${from}`} AND name < ${`${tag}!`} ORDER BY name ${dialect.limit(limit - ids.length)}`;
    for (const [name] of entries) ids.push(textOf(name).slice(tag.length + 1));
    if (ids.length === limit) break;
  }
  const rows = yield* forList(
    dialect,
    ids,
    (oneOf) => sql`SELECT ${HEADER} FROM ${dialect.jobsBy.id} WHERE id ${oneOf}`,
  );
  const jobs = rows.map((row) => toHeader(row)).sort(byId);
  return { jobs, next: ids.length < limit ? null : `${shelf} ${ids.at(-1)!}` };
}
