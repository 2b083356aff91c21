import { ALL_CAPABILITIES, noJobs } from '../contract.js';
import type {
  Commit,
  Exchange,
  Exchanged,
  Listing,
  Read,
  Renewal,
  Snapshot,
  Store,
  StoredCounts,
  Take,
} from '../contract.js';
import { comparePositions, hasEnded, NEVER } from '../jobs.js';
import type { JobChange, JobRef, ListedJob, NewJob, StoredJob, StoredState, TakenJob } from '../jobs.js';
import { isOwnedByJob } from '../records.js';
import { JobTable, type Row } from './job-table.js';
import { RecordTable } from './record-table.js';

const TIMED_STATES = ['delayed', 'waiting'] as const;

/** Keeps everything in this process. It is also the model that the other stores are tested against. */
export class MemoryStore implements Store {
  readonly description = 'memory:';
  readonly capabilities = ALL_CAPABILITIES;
  readonly #jobs = new JobTable();
  readonly #records = new RecordTable();
  readonly #watchers = new Set<{ queues: readonly string[]; wake: () => void }>();
  readonly #now: () => number;
  #tokens = 0;

  constructor(now: () => number = Date.now) {
    this.#now = now;
  }

  async add(jobs: readonly NewJob[]): Promise<ReadonlyMap<string, string>> {
    return this.#add(jobs, this.#now());
  }

  async exchange({ done, changes, take }: Exchange): Promise<Exchanged> {
    const now = this.#now();
    for (const { id } of done) {
      const row = this.#jobs.rows.get(id);
      if (row && !hasEnded(row)) this.#delete(row);
    }
    for (const change of changes) if (this.#isCurrent(change.job)) this.#change(change);

    const refused = take?.onlyIf !== undefined && this.#records.get(take.onlyIf) !== take.onlyIf.value;
    if (!take || refused) return { now, jobs: [], nextAt: null, refused };
    const jobs: TakenJob[] = [];
    for (const queue of take.queues) jobs.push(...this.#take(queue, take.limit - jobs.length, take, now));
    return { now, jobs, nextAt: jobs.length < take.limit ? this.#nextAt(take.queues) : null, refused };
  }

  async renew({ worker, lease }: Renewal): Promise<JobRef[]> {
    const held = [...this.#jobs.queues]
      .flatMap((queue) => this.#jobs.inState(queue, 'running').page(Infinity))
      .filter((row) => row.worker === worker);
    for (const row of held) row.leaseUntil = this.#now() + lease;
    return held.map(({ id, queue, token }) => ({ id, queue, token }));
  }

  async commit({ add = [], jobs = [], records = [] }: Commit): Promise<boolean> {
    const now = this.#now();
    const claims = jobs.flatMap(({ job, set }) => (set?.key ? [{ id: job.id, name: set.key }] : []));
    const applies =
      jobs.every(({ job }) => this.#isCurrent(job)) &&
      new Set(claims.map(({ name }) => name)).size === claims.length &&
      claims.every(({ id, name }) => (this.#holder(name, now)?.id ?? id) === id) &&
      records.every((record) => record.expect === undefined || record.expect === this.#records.get(record)) &&
      records.every(
        ({ group, value }) => value == null || !isOwnedByJob(group) || this.#jobs.rows.has(group),
      );
    if (!applies) return false;

    for (const change of jobs) this.#change(change);
    for (const record of records) this.#records.write(record);
    this.#add(add, now);
    return true;
  }

  async read({ jobs = [], keys = [], records = [], groups = [], lanes = [] }: Read): Promise<Snapshot> {
    const now = this.#now();
    return {
      now,
      jobs: jobs.map((id) => this.#jobs.rows.get(id)).map((row) => (row ? toJob(row) : null)),
      keys: keys.map((name) => this.#holder(name, now)?.id ?? null),
      records: records.map((record) => this.#records.get(record)),
      groups: groups.map((group) => this.#records.group(group)),
      lanes: lanes.map(({ lane, limit }) =>
        this.#jobs
          .inLane(lane, limit)
          .map(({ id, queue, token, priority, at }) => ({ id, queue, token, priority, at })),
      ),
    };
  }

  async list({ queue, state, after, reverse, limit, maxData }: Listing): Promise<ListedJob[]> {
    const rows = this.#jobs.inState(queue, state).page(limit, after, reverse);
    return rows.map((row) => ({
      ...toJob(row),
      data: Buffer.byteLength(row.data) > maxData ? null : row.data,
    }));
  }

  async queues(): Promise<string[]> {
    return [...this.#jobs.queues];
  }

  async counts(): Promise<Map<string, StoredCounts>> {
    const now = this.#now();
    const counts = new Map<string, StoredCounts>();
    for (const { queue, state, at } of this.#jobs.rows.values()) {
      const count = counts.get(queue) ?? noJobs();
      count[state === 'delayed' && at <= now ? 'pending' : state]++;
      counts.set(queue, count);
    }
    return counts;
  }

  async sweep(): Promise<boolean> {
    const now = this.#now();
    for (const queue of this.#jobs.queues) {
      for (let row; (row = this.#firstDue(queue, 'completed', now));) this.#delete(row);
    }
    this.#records.sweep(now);
    return false;
  }

  watch(queues: readonly string[], wake: () => void): () => void {
    const watcher = { queues, wake };
    this.#watchers.add(watcher);
    return () => void this.#watchers.delete(watcher);
  }

  async close(): Promise<void> {
    this.#watchers.clear();
  }

  #add(jobs: readonly NewJob[], now: number): Map<string, string> {
    const duplicates = new Map<string, string>();
    for (const job of jobs) {
      if (this.#jobs.rows.has(job.id)) continue;
      const { id, queue, name, data, meta, priority, key, lane } = job;
      const dueAt = job.dueAt ?? now + job.delay;
      const holder = key && this.#holder(key.name, now);
      if (holder) {
        duplicates.set(id, holder.id);
        if (key.replaceWithin === undefined) continue;
        const times = timesOf(job, Math.min(dueAt, holder.createdAt + key.replaceWithin), now);
        const place = holder.lane !== null && { state: holder.state, at: holder.at };
        this.#jobs.update(holder, { data, ...times, ...place, token: this.#newToken() });
      } else {
        if (key) this.#freeKey(key.name);
        const unheld = { attempts: 0, worker: null, leaseUntil: 0, token: this.#newToken(), createdAt: now };
        this.#jobs.insert({
          id,
          queue,
          name,
          data,
          meta,
          priority,
          key,
          lane,
          ...unheld,
          ...timesOf(job, dueAt, now),
        });
      }
      this.#announce(holder?.queue ?? queue);
    }
    return duplicates;
  }

  #take(queue: string, limit: number, { worker, lease }: Take, now: number): TakenJob[] {
    for (const state of TIMED_STATES) {
      for (let row; (row = this.#firstDue(queue, state, now));) this.#jobs.update(row, { state: 'pending' });
    }
    const running = this.#jobs.inState(queue, 'running').page(Infinity);
    return [
      ...running.filter((row) => row.leaseUntil <= now),
      ...this.#jobs.inState(queue, 'pending').page(limit),
    ]
      .sort((a, b) => comparePositions(a, b, true))
      .slice(0, limit)
      .map((row) => {
        const abandoned = row.state === 'running';
        this.#jobs.update(row, {
          state: 'running',
          worker,
          leaseUntil: now + lease,
          token: this.#newToken(),
          attempts: row.attempts + 1,
          key: row.key?.untilTaken || hasExpired(row, now) ? null : row.key,
        });
        return { ...toJob(row), abandoned };
      });
  }

  #nextAt(queues: readonly string[]): number | null {
    const times = queues.flatMap((queue) =>
      TIMED_STATES.map((state) => this.#jobs.inState(queue, state).first?.at ?? NEVER),
    );
    const nextAt = Math.min(NEVER, ...times);
    return nextAt === NEVER ? null : nextAt;
  }

  #change({ job, set }: JobChange): void {
    const row = this.#jobs.rows.get(job.id)!;
    if (!set) return this.#delete(row);
    const { key, keyUntilTaken = false, ...values } = set;
    if (key) this.#freeKey(key);
    this.#jobs.update(row, {
      ...Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined)),
      ...(key && { key: { name: key, untilTaken: keyUntilTaken } }),
      ...(set.state && { worker: null, token: this.#newToken() }),
    });
    if (set.state && !hasEnded(row)) this.#announce(row.queue);
  }

  #delete(row: Row): void {
    this.#jobs.delete(row);
    this.#records.deleteGroup(row.id);
  }

  #firstDue(queue: string, state: StoredState, now: number): Row | undefined {
    const row = this.#jobs.inState(queue, state).first;
    return row && row.at <= now ? row : undefined;
  }

  #holder(key: string, now: number): Row | undefined {
    const row = this.#jobs.withKey(key);
    return row && !hasExpired(row, now) ? row : undefined;
  }

  #freeKey(key: string): void {
    const row = this.#jobs.withKey(key);
    if (row) this.#jobs.update(row, { key: null });
  }

  #isCurrent({ id, token }: JobRef): boolean {
    return this.#jobs.rows.get(id)?.token === token;
  }

  #newToken(): string {
    return String(++this.#tokens);
  }

  #announce(queue: string): void {
    for (const { queues, wake } of this.#watchers) if (queues.includes(queue)) wake();
  }
}

function timesOf(job: NewJob, dueAt: number, now: number): Pick<Row, 'state' | 'at' | 'dueAt' | 'expiresAt'> {
  const expiresAt = job.expiresIn === null ? null : dueAt + job.expiresIn;
  if (job.lane) return { state: 'parked', at: now, dueAt, expiresAt };
  return { state: dueAt > now ? 'delayed' : 'pending', at: dueAt, dueAt, expiresAt };
}

function hasExpired(row: Row, now: number): boolean {
  return row.attempts === 0 && row.expiresAt !== null && row.expiresAt <= now;
}

function toJob(row: Row): StoredJob {
  const { id, queue, token, name, data, meta, state, priority, attempts } = row;
  const { at, dueAt, createdAt, expiresAt, lane, worker } = row;
  return {
    id,
    queue,
    token,
    name,
    data,
    meta,
    state,
    priority,
    attempts,
    at,
    dueAt,
    createdAt,
    expiresAt,
    lane,
    worker,
  };
}
