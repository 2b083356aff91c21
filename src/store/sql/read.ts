import type { Read, Snapshot } from '../contract.js';
import { comparePositions, type ParkedJob, type StoredJob } from '../jobs.js';
import { forEach, forList, groupBy } from './batches.js';
import type { Dialect } from './dialect.js';
import { findHolders, hasLetGo } from './holders.js';
import { JOB_COLUMNS, STATE, toJob } from './job-rows.js';
import { readGroups, readRecords } from './records.js';
import { sql, textOf, type Program } from './statement.js';

export function* read(
  dialect: Dialect,
  { jobs = [], keys = [], records = [], groups = [], lanes = [] }: Read,
): Program<Snapshot> {
  const [clock] = yield sql`SELECT ${dialect.now()}`;
  return {
    now: Number(clock![0]),
    jobs: yield* readJobs(dialect, jobs),
    keys: yield* readKeys(dialect, keys),
    records: yield* readRecords(dialect, records),
    groups: yield* readGroups(dialect, groups),
    lanes: yield* readLanes(dialect, lanes),
  };
}

function* readJobs(dialect: Dialect, ids: readonly string[]): Program<(StoredJob | null)[]> {
  const rows = yield* forList(
    dialect,
    ids,
    (oneOf) => sql`SELECT ${JOB_COLUMNS} FROM ${dialect.jobsBy.id} WHERE id ${oneOf}`,
  );
  const jobs = new Map(rows.map(toJob).map((job) => [job.id, job]));
  return ids.map((id) => jobs.get(id) ?? null);
}

function* readKeys(dialect: Dialect, keys: readonly string[]): Program<(string | null)[]> {
  const holders = (yield* findHolders(dialect, 'key', keys)).filter((holder) => !hasLetGo(holder));
  const ids = new Map(holders.map(({ key, id }) => [key, id]));
  return keys.map((key) => ids.get(key) ?? null);
}

function* readLanes(dialect: Dialect, lanes: NonNullable<Read['lanes']>): Program<ParkedJob[][]> {
  const parked = new Map<string, ParkedJob[]>();
  // Limits are rounded up to a power of two, so that few statements serve many different ones.
  const bySize = groupBy(lanes, ({ limit }) => 2 ** Math.ceil(Math.log2(Math.max(limit, 1))));
  for (const [size, alike] of [...bySize].sort(([a], [b]) => a - b)) {
    const rows = yield* forEach(
      dialect,
      [...new Set(alike.map(({ lane }) => lane))].map((lane) => [lane]),
      (
        lane,
      ) => sql`SELECT concat_ws('\n', lane, id, queue, token, priority, at) AS fields FROM ${dialect.jobsBy.lane}
        WHERE lane = ${lane} AND state = ${STATE.parked} ORDER BY priority DESC, at, id ${dialect.limit(size)}`,
    );
    const found = rows.map(([fields]) => textOf(fields).split('\n'));
    for (const [lane, inLane] of groupBy(found, (fields) => fields[0]!)) {
      const jobs = inLane.map((fields) => ({
        id: fields[1]!,
        queue: fields[2]!,
        token: fields[3]!,
        priority: Number(fields[4]),
        at: Number(fields[5]),
      }));
      jobs.sort((a, b) => comparePositions(a, b, true));
      parked.set(lane, jobs);
    }
  }
  return lanes.map(({ lane, limit }) => parked.get(lane)?.slice(0, limit) ?? []);
}
