import type { JobChange, JobPatch } from '../jobs.js';
import { statementParts, forList, groupBy, inputOf, updateJobs, type Fields } from './batches.js';
import type { Move } from './cursors.js';
import type { Dialect } from './dialect.js';
import { STATE_CODES } from './job-rows.js';
import { deleteGroups } from './records.js';
import { join, NOTHING, raw, sql, textOf, type Program, type Sql } from './statement.js';

export interface LockedJob {
  id: string;
  token: string;
  priority: number;
  at: number;
  hasEnded: boolean;
  hasRecords: boolean;
}

interface Patch {
  id: string;
  set: JobPatch;
}

const COLUMNS = {
  at: ['at', 'number'],
  dueAt: ['due_at', 'number'],
  attempts: ['attempts', 'number'],
  meta: ['meta', 'text'],
  expiresAt: ['expires_at', 'number'],
  lane: ['lane', 'text'],
  key: ['unique_key', 'text'],
} as const;

const PATCH_FIELDS = Object.keys(COLUMNS) as (keyof typeof COLUMNS)[];

/** Locks in a steady order, against deadlocks. */
export function* lockJobs(dialect: Dialect, ids: Iterable<string>): Program<Map<string, LockedJob>> {
  const rows = yield* forList(
    dialect,
    [...ids].sort(),
    (
      oneOf,
    ) => sql`SELECT concat_ws(' ', id, token, priority, at, state, has_records) AS fields FROM ${dialect.jobsBy.id}
      WHERE id ${oneOf} ORDER BY id ${dialect.locks?.update ?? NOTHING}`,
  );
  const jobs = new Map<string, LockedJob>();
  for (const [fields] of rows) {
    const [id, token, priority, at, state, hasRecords] = textOf(fields).split(' ');
    const hasEnded = Number(state) >= STATE_CODES.failed;
    jobs.set(id!, {
      id: id!,
      token: token!,
      priority: Number(priority),
      at: Number(at),
      hasEnded,
      hasRecords: hasRecords === '1',
    });
  }
  return jobs;
}

export function isCurrent({ job }: JobChange, locked: Map<string, LockedJob>): boolean {
  return locked.get(job.id)?.token === job.token;
}

export function* deleteJobs(
  dialect: Dialect,
  jobs: readonly Pick<LockedJob, 'id' | 'hasRecords'>[],
): Program<void> {
  const ids = jobs.map(({ id }) => id);
  yield* forList(dialect, ids, (oneOf) => sql`${dialect.deleteFrom('jobs')} WHERE id ${oneOf}`);
  const owners = jobs.filter((job) => job.hasRecords).map(({ id }) => id);
  yield* deleteGroups(dialect, owners);
}

/** Applies changes to jobs that are locked, and adds to `moves` those that workers should hear of. */
export function* applyChanges(
  dialect: Dialect,
  changes: readonly JobChange[],
  locked: Map<string, LockedJob>,
  moves: Move[],
): Program<void> {
  const deleted: LockedJob[] = [];
  const patches: Patch[] = [];
  for (const { job, set } of changes) {
    const row = locked.get(job.id)!;
    if (!set) {
      deleted.push(row);
      continue;
    }
    const hasEnded = set.state ? STATE_CODES[set.state] >= STATE_CODES.failed : row.hasEnded;
    patches.push({ id: job.id, set: hasEnded && set.key ? { ...set, key: undefined } : set });
    if (!set.state || hasEnded) continue;
    const place =
      set.state === 'pending' ? { priority: row.priority, at: set.at ?? row.at, id: job.id } : null;
    moves.push({ queue: job.queue, place });
  }
  yield* deleteJobs(dialect, deleted);
  for (const [shape, alike] of groupBy(patches, shapeOf)) {
    if (shape === '') continue;
    for (const chunk of statementParts(alike, dialect.maxInputRows, ({ set }) => set.meta?.length ?? 0)) {
      yield patchJobs(dialect, chunk);
    }
  }
}

function fieldsOf(set: JobPatch): typeof PATCH_FIELDS {
  return PATCH_FIELDS.filter((field) => set[field] !== undefined);
}

/** Patches with the same state and the same fields share a statement. */
function shapeOf({ set }: Patch): string {
  return (set.state ?? '') + fieldsOf(set).join() + (set.keyUntilTaken ? '!' : '');
}

function patchJobs(dialect: Dialect, patches: readonly Patch[]): Sql {
  const { set } = patches[0]!;
  const given = fieldsOf(set);
  const fields: Fields<Patch, string> = { id: ['text', ({ id }) => id] };
  for (const field of given) fields[field] = [COLUMNS[field][1], (patch) => patch.set[field]!];
  const input = inputOf(dialect, patches, fields);

  const assignments = given.map((field) => sql`${raw(COLUMNS[field][0])} = ${input.values[field]!}`);
  if (set.key) assignments.push(raw(`until_taken = ${set.keyUntilTaken ? 1 : 0}`));
  if (set.state) {
    const code = STATE_CODES[set.state];
    const rank = set.state === 'pending' ? '0 - priority' : '0';
    assignments.push(
      raw(`state = ${code}, sort_rank = ${rank}, token = token + 1, worker = NULL, lease_until = 0`),
    );
    if (code >= STATE_CODES.failed) assignments.push(raw('unique_key = NULL'));
  }
  return updateJobs(dialect, { ...input, values: { id: input.values.id! } }, join(assignments));
}
