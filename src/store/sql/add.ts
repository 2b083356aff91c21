// This also runs inside applications' transactions, through their drivers. So it counts on no
// isolation level and no count of changed rows, and no statement of it fails on a duplicate.
import { groupBy } from '../../support/collections.js';
import { DrayqError } from '../../support/errors.js';
import type { NewJob, StoredState } from '../jobs.js';
import { shelfIn, shelvedTags } from '../shelves.js';
import { statementParts, forList, inputOf, MAX_LIST, updateJobs } from './batches.js';
import type { Move } from './cursors.js';
import type { Dialect } from './dialect.js';
import { findHolders, freeKeys, hasLetGo, type Holder } from './holders.js';
import { insertable, insertion, insertJobs, sizeOfJob, type Clock } from './insert.js';
import { expiryOf, HOLD_CODES, rankOf, STATE_CODES } from './job-rows.js';
import { nameGroupOf, withoutGroups } from './name-groups.js';
import { indexTags, removeTags } from './search.js';
import { removeEntries, saveEntries } from './side-indexes.js';
import { NOTHING, raw, sql, textOf, type Program, type Sql } from './statement.js';
import { finalStatement } from './together.js';

/** A round is lost only when a key changes hands between two statements. */
const MAX_LOST_ROUNDS = 100;

/** Jobs that are neither stored nor known to be duplicates, in order, by key. */
type Claims = Map<string, NewJob[]>;

interface Replacement {
  /** With its new hold and times. */
  holder: Holder;
  job: NewJob;
  hadExpiry: boolean;
}

/** Gives the holder's id for each duplicate. Holders that a duplicate replaced are added to `moves`. */
export function* add(
  dialect: Dialect,
  jobs: readonly NewJob[],
  moves: Move[] = [],
): Program<Map<string, string>> {
  const duplicates = yield* addRows(dialect, jobs, moves);
  const tagged = jobs.filter(({ tags }) => tags?.length);
  yield* indexTags(dialect, [
    ...new Set(
      tagged.map(({ id, key }) => (key?.replaceWithin === undefined ? id : (duplicates.get(id) ?? id))),
    ),
  ]);
  const expiring = jobs.filter(({ id, expiresIn }) => expiresIn !== null && !duplicates.has(id));
  yield* saveEntries(
    dialect,
    'expiry',
    expiring.map(({ id }) => id),
  );
  return duplicates;
}

function* addRows(dialect: Dialect, jobs: readonly NewJob[], moves: Move[]): Program<Map<string, string>> {
  const duplicates = new Map<string, string>();
  const keyed = jobs.filter((job) => job.key);
  const clock = yield* sharedClock(dialect, jobs);
  yield* insertJobs(dialect, keyed.length > 0 ? jobs.filter((job) => !job.key) : jobs, clock);
  if (keyed.length === 0) return duplicates;

  const stored = yield* forList(
    dialect,
    keyed.map(({ id }) => id),
    (oneOf) => sql`SELECT id FROM ${dialect.jobsBy.id} WHERE id ${oneOf}`,
  );
  const seen = new Set(stored.map(([id]) => textOf(id)));
  const unseen = keyed.filter(({ id }) => !seen.has(id) && seen.add(id));
  // In a steady order, so that two lists with the same keys do not deadlock.
  const claims: Claims = new Map(
    [...groupBy(unseen, (job) => job.key!.name)].sort(([a], [b]) => (a < b ? -1 : 1)),
  );

  if (dialect.locksGaps) {
    const known = yield* findHolders(dialect, 'key', [...claims.keys()]);
    const ids = known.map(({ id }) => id);
    const holders = yield* findHolders(dialect, 'id', ids, lockFor(dialect, unseen));
    yield* settle(dialect, claims, holders, duplicates, moves);
  }
  for (let lostRounds = 0; claims.size > 0;) {
    const firsts = [...claims.values()].map(([first]) => first!);
    // In the order of keys, each statement's ids would range over the whole list.
    yield* insertJobs(withoutGroups(dialect), firsts, clock);
    // Those that were stored are found by id, since a locking read by key would lock gaps.
    const inserted = yield* findHolders(
      dialect,
      'id',
      firsts.map(({ id }) => id),
    );
    yield* settle(dialect, claims, inserted, duplicates, moves);
    const holders = yield* findHolders(dialect, 'key', [...claims.keys()], lockFor(dialect, unseen));
    yield* settle(dialect, claims, holders, duplicates, moves);
    const isLost = firsts.every((job) => claims.get(job.key!.name)?.[0] === job);
    if (isLost && ++lostRounds > MAX_LOST_ROUNDS) {
      throw new DrayqError(`The unique key of job ${firsts[0]!.name} keeps changing hands. Push it again.`);
    }
  }
  return duplicates;
}

/**
 * Stores jobs that fit one statement, unless another job carries one of their keys: then it stores none, and gives
 * false or fails. On a server it may also fail if one of the ids is stored. So it is for the store's own connections.
 */
export function* addAtOnce(dialect: Dialect, jobs: readonly NewJob[]): Program<boolean> {
  const { now, turn, advanceTurn, locks, jobsBy } = dialect;
  if (advanceTurn && jobs.some(({ lane }) => lane !== null)) yield advanceTurn;
  const keys = keysOf(jobs);
  // On a server, looking out for an id that is stored costs more than starting again in the rare case that one is.
  const onConflict = locks && (jobs.length > 1 || keys.length > 0) ? NOTHING : dialect.onConflict.skipJob;
  // In a steady order, so that two lists with the same keys do not deadlock.
  const sorted = locks && keys.length > 1 ? jobs.toSorted(byKey) : jobs;
  const onlyIf =
    keys.length === 0 || dialect.failsQuietly
      ? undefined
      : sql`NOT EXISTS (SELECT 1 FROM ${jobsBy.key} WHERE key_name ${dialect.oneOf(keys)} AND key_name IS NOT NULL)`;
  const group = nameGroupOf(dialect, jobs);
  const statement = insertion(dialect, sorted, { now, turn }, { group, onConflict, onlyIf });
  // A server has no transaction around this, so there the two are one statement.
  if (group && !locks) yield group.insert;
  const [stored] = yield* finalStatement(
    group && locks ? sql`WITH grouped AS (${group.insert}) ${statement}` : statement,
  );
  return !onlyIf || Number(stored![0]) > 0;
}

function byKey(a: NewJob, b: NewJob): number {
  return (a.key?.name ?? '') < (b.key?.name ?? '') ? -1 : 1;
}

/** A job that replaces the holder of its key mostly finds one. */
export function mayAddAtOnce(dialect: Dialect, jobs: readonly NewJob[]): boolean {
  const keys = keysOf(jobs);
  return (
    jobs.length > 0 &&
    fitsOneInsert(dialect, jobs) &&
    keys.length <= MAX_LIST &&
    new Set(keys).size === keys.length &&
    !jobs.some(({ key, tags }) => key?.replaceWithin !== undefined || tags?.length) &&
    !(dialect.sideIndexes && jobs.some(({ expiresIn }) => expiresIn !== null))
  );
}

function keysOf(jobs: readonly NewJob[]): string[] {
  const keys: string[] = [];
  for (const { key } of jobs) if (key) keys.push(key.name);
  return keys;
}

/** Jobs that are added together get the same time and turn, also when they need several statements. */
function* sharedClock(dialect: Dialect, jobs: readonly NewJob[]): Program<Clock> {
  const { now, turn, advanceTurn } = dialect;
  if (advanceTurn && jobs.some(({ lane }) => lane !== null)) yield advanceTurn;
  if (jobs.length <= 1 || (fitsOneInsert(dialect, jobs) && !jobs.some(({ key }) => key)))
    return { now, turn };
  const [row] = yield sql`SELECT ${now} AS clock, ${turn} AS turn`;
  return { now: dialect.typed(Number(row![0]), 'number'), turn: dialect.typed(Number(row![1]), 'number') };
}

function fitsOneInsert(dialect: Dialect, jobs: readonly NewJob[]): boolean {
  return jobs.length <= dialect.maxInputRows && insertable(dialect, jobs).length <= 1;
}

/**
 * A holder that is locked cannot be taken, so it starts after the duplicate's transaction and sees
 * what that wrote. One that may be running is left unlocked where possible, or its worker would wait.
 */
function lockFor({ locks, locksGaps }: Dialect, jobs: readonly NewJob[]): Sql | undefined {
  if (jobs.some(({ key }) => key!.replaceWithin !== undefined)) return locks?.update;
  return locksGaps || jobs.some(({ key }) => key!.hold !== 'firm') ? locks?.share : undefined;
}

/** Removes from `claims` the jobs that are holders or duplicates of one. */
function* settle(
  dialect: Dialect,
  claims: Claims,
  holders: readonly Holder[],
  duplicates: Map<string, string>,
  moves: Move[],
): Program<void> {
  const replacements = new Map<string, Replacement>();
  const loose: Holder[] = [];
  for (const holder of holders) {
    const { key } = holder;
    const jobs = claims.get(key);
    if (!jobs) continue;
    const hadExpiry = expiryOf(holder) !== null;
    let settled = holder.id === jobs[0]!.id ? 1 : 0;
    for (; settled < jobs.length && !hasLetGo(holder); settled++) {
      const job = jobs[settled]!;
      duplicates.set(job.id, holder.id);
      const { replaceWithin } = job.key!;
      if (replaceWithin === undefined) continue;
      const wanted = Math.min(job.dueAt ?? holder.now + job.delay, holder.createdAt + replaceWithin);
      holder.dueAt = Math.max(holder.dueAt, wanted);
      holder.expiresAt = job.expiresIn === null ? null : holder.dueAt + job.expiresIn;
      holder.hold = job.key!.hold;
      if (holder.lane === null) holder.state = stateWhenReplaced(holder);
      replacements.set(holder.id, { holder, job, hadExpiry });
    }
    if (settled === jobs.length) {
      claims.delete(key);
    } else {
      claims.set(key, jobs.slice(settled));
      loose.push(holder);
    }
  }
  yield* replace(dialect, [...replacements.values()]);
  yield* freeKeys(
    dialect,
    loose.map(({ id }) => id),
  );
  for (const { holder } of replacements.values()) {
    const { queue, priority, dueAt: at, id, state } = holder;
    moves.push({ queue, place: state === 'pending' ? { priority, at, id } : null });
  }
}

function stateWhenReplaced({ dueAt, now, isLimited }: Holder): StoredState {
  return dueAt > now ? 'delayed' : isLimited ? 'limited' : 'pending';
}

function* replace(dialect: Dialect, replacements: readonly Replacement[]): Program<void> {
  yield* removeTags(
    dialect,
    replacements.map(({ holder }) => holder),
  );
  for (const chunk of statementParts(replacements, dialect.maxInputRows, ({ job }) => sizeOfJob(job))) {
    const input = inputOf(dialect, chunk, {
      id: ['text', ({ holder }) => holder.id],
      data: ['text', ({ job }) => job.data],
      meta: ['text', ({ job }) => job.meta],
      // On the same shelf, so that a search that is under way meets it once.
      tags: ['text', ({ holder, job }) => shelvedTags(job, shelfIn(holder.tags))],
      hold: ['number', ({ holder }) => HOLD_CODES[holder.hold]],
      state: ['number', ({ holder }) => STATE_CODES[holder.state]],
      rank: ['number', ({ holder }) => rankOf(holder.state, holder.priority)],
      dueAt: ['number', ({ holder }) => holder.dueAt],
      expiresAt: ['number', ({ holder }) => holder.expiresAt],
      expiry: ['number', ({ holder }) => expiryOf(holder)],
    });
    const { data, meta, tags, hold, state, rank, dueAt, expiresAt, expiry } = input.values;
    const unlessInLane = (column: string, value: Sql): Sql =>
      sql`${raw(column)} = CASE WHEN lane IS NOT NULL THEN ${raw(column)} ELSE ${value} END`;
    yield updateJobs(
      dialect,
      input,
      sql`${unlessInLane('sort_rank', rank)}, ${unlessInLane('at', dueAt)}, ${unlessInLane('state', state)},
        ${unlessInLane('held_by', raw('NULL'))}, ${unlessInLane('lease_ends_at', raw('0'))},
        data = ${data}, meta = ${meta}, tags = ${tags}, key_hold = ${hold}, due_at = ${dueAt}, expires_at = ${expiresAt},
        expiry = ${expiry}, token = token + 1${dialect.noteMove?.() ?? NOTHING}`,
    );
  }
  const idsWhere = (test: (replacement: Replacement) => boolean): string[] =>
    replacements.filter(test).map(({ holder }) => holder.id);
  yield* saveEntries(
    dialect,
    'line',
    idsWhere(({ holder }) => holder.line !== null),
  );
  yield* saveEntries(
    dialect,
    'expiry',
    idsWhere(({ holder }) => expiryOf(holder) !== null),
  );
  yield* removeEntries(
    dialect,
    'expiry',
    idsWhere(({ holder, hadExpiry }) => hadExpiry && expiryOf(holder) === null),
  );
}
