// The `copy` capability: all that the tables have of jobs and records, out and in.
import type { Read, Write } from '../contract.js';
import type { ListedJob, WholeJob } from '../jobs.js';
import type { RecordPage } from '../records.js';
import { shelfFor, shelvedTags, tagsIn } from '../shelves.js';
import { forList, inputOf, statementParts, type Fields } from './batches.js';
import type { Move } from './cursors.js';
import type { Dialect } from './dialect.js';
import { findHolders } from './holders.js';
import { sizeOfJob } from './insert.js';
import { expiryOf, firstToken, HOLD_CODES, parseRow, rankOf, STATE_CODES } from './job-rows.js';
import { indexTags } from './search.js';
import { saveEntries, SIDE_INDEXES } from './side-indexes.js';
import { join, raw, sql, textOf, textOrNull, type Program, type Row } from './statement.js';
import { together } from './together.js';
import { applyWrites } from './writes.js';

const COLUMNS: Fields<WholeJob, string> = {
  id: ['text', (job) => job.id],
  queue: ['text', (job) => job.queue],
  name: ['text', (job) => job.name],
  data: ['text', (job) => job.data],
  meta: ['text', (job) => job.meta],
  state: ['number', (job) => STATE_CODES[job.state]],
  priority: ['number', (job) => job.priority],
  sort_rank: ['number', (job) => rankOf(job.state, job.priority)],
  attempts: ['number', (job) => job.attempts],
  at: ['number', (job) => job.at],
  due_at: ['number', (job) => job.dueAt],
  created_at: ['number', (job) => job.createdAt],
  expires_at: ['number', (job) => job.expiresAt],
  expiry: ['number', expiryOf],
  key_name: ['text', (job) => job.key?.name ?? null],
  key_hold: ['number', (job) => HOLD_CODES[job.key?.hold ?? 'firm']],
  is_limited: ['number', (job) => Number(job.isLimited)],
  lane: ['text', (job) => job.lane],
  turn: ['number', (job) => job.turn],
  line: ['text', (job) => job.line],
};

/** Reads a row of `HEADER`, the data and the turn. */
export function toListedWithEntries(row: Row): ListedJob {
  const { header: job, facts } = parseRow(row);
  return Object.assign(job, {
    data: textOrNull(row[2]),
    key: facts.key === null ? null : { name: facts.key, hold: facts.hold },
    tags: tagsIn(facts.tags),
    turn: job.lane === null ? null : Number(row[3]),
  });
}

export function* readRecordPage(
  dialect: Dialect,
  { after = '', limit }: NonNullable<Read['recordPage']>,
): Program<RecordPage> {
  const rows = yield sql`SELECT name, ${dialect.byteLength(raw('content'))} AS size, expires_at
    FROM ${dialect.recordsBy.name} WHERE name > ${after} AND content IS NOT NULL ORDER BY name ${dialect.limit(limit)}`;
  const records = rows.map(([name, size, expiresAt]) => {
    const [group, key] = textOf(name).split(' ') as [string, string];
    return { group, key, size: Number(size), expiresAt: expiresAt === null ? null : Number(expiresAt) };
  });
  return { records, next: rows.length < limit ? null : textOf(rows.at(-1)![0]) };
}

/** In place of `applyWrites`. An id or key that is added after the look trips an index, which repeats the exchange. */
export function* applyRestore(
  dialect: Dialect,
  writes: readonly Write[],
  moves: Move[],
): Program<Set<Write>> {
  const jobs = writes[0]!.restore!;
  const [ids, keys] = [jobs.map(({ id }) => id), jobs.flatMap(({ key }) => key?.name ?? [])];
  const [stored, carriers] = yield* together(
    forList(dialect, ids, (oneOf) => sql`SELECT id FROM ${dialect.jobsBy.id} WHERE id ${oneOf}`),
    findHolders(dialect, 'key', keys),
  );
  if (stored.length > 0 || carriers.length > 0) return new Set(writes);
  const refused = yield* applyWrites(dialect, writes, moves);
  if (refused.size > 0) return refused;

  for (const part of statementParts(jobs, dialect.maxInputRows, sizeOfJob)) {
    const shelf = shelfFor(part, dialect.tagShelves);
    const { from, values } = inputOf(dialect, part, {
      ...COLUMNS,
      tags: ['text', (job) => shelvedTags(job, shelf)],
    });
    yield sql`INSERT INTO ${dialect.jobs} (${raw(Object.keys(values).join(', '))}, token)
      SELECT ${join(Object.values(values))}, ${dialect.typed(firstToken(), 'number')} ${from}`;
  }
  yield* indexTags(
    dialect,
    jobs.flatMap(({ id, tags }) => (tags.length > 0 ? id : [])),
  );
  for (const index of SIDE_INDEXES) {
    const indexed = jobs.filter((job) => (index === 'line' ? job.line : expiryOf(job)) !== null);
    yield* saveEntries(
      dialect,
      index,
      indexed.map(({ id }) => id),
    );
  }
  for (const job of jobs) moves.push({ queue: job.queue, place: job.state === 'pending' ? job : null });
  return refused;
}
