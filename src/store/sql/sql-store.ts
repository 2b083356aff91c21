import { DrayqError } from '../../support/errors.js';
import { sleep } from '../../support/timers.js';
import { ALL_CAPABILITIES } from '../contract.js';
import type { Exchange, Exchanged, Listing, Plan, Read, Renewal } from '../contract.js';
import type { Search, Searched, Snapshot, Store, StoredCounts, StoreSettings } from '../contract.js';
import type { JobRef, ListedJob, NewJob } from '../jobs.js';
import { checkPrefix } from '../prefix.js';
import type { SqlAccess, SqlExchange, SqlExchanged } from '../sql-access.js';
import { Watcher, Watchers } from '../watcher.js';
import { add, addAtOnce, mayAddAtOnce } from './add.js';
import { Cursors, type Move } from './cursors.js';
import type { Dialect } from './dialect.js';
import type { Engine, Lock, Mode } from './engine.js';
import { exchange, isOnlyFinishing } from './exchange.js';
import { migrate, migrationSql, readFormat } from './format.js';
import { hasInboxRows, lastUnread, takeInbox } from './inbox.js';
import { counts, endOfSlice, list, queues } from './inspect.js';
import { read } from './read.js';
import { renew } from './renew.js';
import { search } from './search.js';
import type { Program } from './statement.js';
import { sweep } from './sweep.js';
import { oneByOne } from './together.js';
import { exchangeWithin } from './within.js';

/** Pauses before trying again to renew jobs that were locked. */
const RENEWAL_PAUSES = [5, 25, 100];

const NO_DUPLICATES: ReadonlyMap<string, string> = new Map();

export interface SqlDatabase {
  description: string;
  /** Those that the store was made with. */
  settings: Partial<StoreSettings>;
  dialect(settings: StoreSettings): Dialect;
  engine(dialect: Dialect): Engine;
  sqlite?: SqlAccess['sqlite'];
}

/** What is left of an exchange for after its commit. */
type Conclusion = () => Exchanged;

/** The store contract on any SQL database. */
export class SqlStore implements Store {
  readonly description: string;
  readonly capabilities = ALL_CAPABILITIES;
  readonly isEmbedded: boolean;
  readonly #database: SqlDatabase;
  readonly #cursors = new Cursors();
  readonly #watchers = new Watchers();
  readonly #bySchema = new Map<string, Dialect>();
  #prefix = 'drayq';
  #dialect: Dialect;
  #openEngine: Engine | undefined;

  constructor(database: SqlDatabase) {
    this.description = database.description;
    this.#database = database;
    this.#dialect = this.#dialectFor({ prefix: this.#prefix });
    this.isEmbedded = this.#dialect.name === 'sqlite';
  }

  configure(settings: StoreSettings): void {
    const dialect = this.#dialectFor(settings);
    if (dialect.jobs.text === this.#dialect.jobs.text) return;
    if (this.#openEngine) {
      throw new DrayqError(
        `${this.description} already uses the table ${this.#dialect.jobs.text}, and cannot change to ${dialect.jobs.text}. Make a store for each prefix.`,
      );
    }
    this.#prefix = settings.prefix;
    this.#dialect = dialect;
    this.#bySchema.clear();
  }

  get sql(): SqlAccess {
    return {
      dialect: this.#dialect.name,
      sqlite: this.#database.sqlite,
      findTables: () => native(this.#dialect, readFormat(this.#dialect)),
      exchange: (request, schema) => native(this.#dialect, this.#exchangeWithin(request, schema)),
      lastUnread: (queue) => this.#run('read', (dialect) => lastUnread(dialect, queue)),
      identity: () => this.#engine.identity(),
      announce: (queues) => {
        this.#cursors.clear();
        this.#announce(new Set(queues));
      },
    };
  }

  async add(jobs: readonly NewJob[]): Promise<ReadonlyMap<string, string>> {
    const moves: Move[] = [];
    let tries = 0;
    // The engine starts a program again after a conflict, which this one would only meet again.
    const atOnce = (dialect: Dialect): Program<boolean> =>
      tries++ === 0 || !dialect.locks ? addAtOnce(dialect, jobs) : answering(false);
    const isAdded = mayAddAtOnce(this.#dialect, jobs) && (await this.#run('statement', atOnce));
    const duplicates = isAdded
      ? NO_DUPLICATES
      : await this.#run('durable', (dialect) => add(dialect, jobs, moves));
    this.#publish(moves, duplicates.size > 0 ? jobs.filter(({ id }) => !duplicates.has(id)) : jobs);
    return duplicates;
  }

  async exchange(request: Exchange): Promise<Exchanged> {
    const isOneCall = this.#dialect.finishAndTake && request.writes.every(isOnlyFinishing);
    const mode = isOneCall ? 'statement' : request.isDurable ? 'durable' : 'write';
    return (await this.#run(mode, () => this.#exchange(request)))();
  }

  async locked(locks: readonly string[], plan: () => Plan<Exchange>): Promise<Exchanged> {
    const lock = this.#dialect.locks?.named([...new Set(locks)].sort());
    try {
      // SQLite has to know whether to sync before a transaction starts, so there a durable plan is run twice.
      const conclude =
        (await this.#run('write', () => this.#follow(plan, lock !== undefined), lock)) ??
        (await this.#run('durable', () => this.#follow(plan, true)));
      return conclude!();
    } catch (error) {
      throw error instanceof PlanError ? error.cause : error;
    }
  }

  async renew(renewal: Renewal): Promise<JobRef[]> {
    let { renewed, skipped } = await this.#run('write', (dialect) => renew(dialect, renewal));
    for (const pause of RENEWAL_PAUSES) {
      if (skipped.length === 0) break;
      await sleep(pause);
      const again = await this.#run('write', (dialect) => renew(dialect, { ...renewal, jobs: skipped }));
      renewed = renewed.concat(again.renewed);
      skipped = again.skipped;
    }
    this.#cursors.clear();
    if (renewal.lease === 0) this.#announce(new Set(renewed.map(({ queue }) => queue)));
    return renewed.concat(skipped);
  }

  async read(request: Read): Promise<Snapshot> {
    return this.#run('read', (dialect) => read(dialect, request, this.#cursors));
  }

  async list(listing: Listing): Promise<ListedJob[]> {
    if (listing.takesInbox && (await this.#run('read', hasInboxRows))) {
      const lock = this.#dialect.locks?.named(['inbox']);
      await this.#run('durable', (dialect) => takeInbox(dialect, listing.queue), lock);
    }
    if (listing.state !== 'running' || this.#dialect.name !== 'sqlite')
      return this.#run('read', (dialect) => list(dialect, listing));
    const jobs: ListedJob[] = [];
    for (let { after } = listing; ; await new Promise(setImmediate)) {
      const rest = { ...listing, after, limit: listing.limit - jobs.length };
      const last = await this.#run('read', (dialect) => endOfSlice(dialect, rest));
      jobs.push(...(await this.#run('read', (dialect) => list(dialect, rest, last))));
      if (!last || jobs.length === listing.limit) return jobs;
      after = last;
    }
  }

  async search(request: Search): Promise<Searched> {
    return this.#run('read', (dialect) => search(dialect, request));
  }

  async queues(): Promise<string[]> {
    return this.#run('read', queues);
  }

  async counts(): Promise<Map<string, StoredCounts>> {
    const byQueue = new Map<string, StoredCounts>();
    for (let from: number | null = 0; ; await new Promise(setImmediate)) {
      from = await this.#run('read', (dialect) => counts(dialect, byQueue, from!));
      if (from === null) return byQueue;
    }
  }

  async sweep(): Promise<boolean> {
    return (await this.#run('write', sweep)).hasMore;
  }

  watch(queues: readonly string[], wake: () => void, worker?: string): () => void {
    const watcher = new Watcher(queues, wake, worker);
    return this.#watchers.add(watcher, this.#engine.listen(watcher));
  }

  async migrate(): Promise<boolean> {
    const lock = this.#dialect.locks?.migration;
    return (await this.#run('migration', (dialect) => migrate(dialect, this.description), lock)) > 0;
  }

  migrationSql(): string[] {
    return migrationSql(this.#dialect);
  }

  async warnings(): Promise<string[]> {
    return this.#run('read', (dialect) => dialect.warnings());
  }

  async close(): Promise<void> {
    this.#watchers.stop();
    const engine = this.#openEngine;
    this.#openEngine = undefined;
    await engine?.close();
  }

  *#follow(start: () => Plan<Exchange>, isDurable: boolean): Program<Conclusion | null> {
    const plan = inPlan(start);
    let step = inPlan(() => plan.next());
    while (!step.done) {
      const snapshot = yield* read(this.#dialect, step.value, this.#cursors);
      step = inPlan(() => plan.next(snapshot));
    }
    return step.value.isDurable && !isDurable ? null : yield* this.#exchange(step.value);
  }

  *#exchange(request: Exchange): Program<Conclusion> {
    const { take } = request;
    const moves: Move[] = [];
    const startedAt = performance.now();
    const cursor = take ? this.#cursors.find(take, startedAt) : null;
    const added: NewJob[] = [];
    for (const { add } of request.writes) if (add) for (const job of add) added.push(job);
    if (cursor) this.#cursors.rewind([], added);
    const watcher = this.#watchers.of(take);
    const wasIdle = watcher?.isIdle ?? false;
    const result = yield* exchange(this.#dialect, request, cursor, moves);
    return () => {
      if (moves.length > 0 || added.length > 0) this.#publish(moves, added);
      if (take) this.#cursors.advance(take, cursor, result, startedAt);
      watcher?.noteTake(wasIdle, result);
      return result;
    };
  }

  *#exchangeWithin(request: SqlExchange, schema: string | undefined): Program<SqlExchanged> {
    if (this.#database.sqlite) yield* migrate(this.#dialect, this.description);
    if (schema === undefined) return yield* exchangeWithin(this.#dialect, request);
    if (!this.#bySchema.has(schema))
      this.#bySchema.set(schema, this.#dialectFor({ prefix: this.#prefix, schema }));
    return yield* exchangeWithin(this.#bySchema.get(schema)!, request);
  }

  get #engine(): Engine {
    return (this.#openEngine ??= this.#database.engine(this.#dialect));
  }

  #run<Result>(mode: Mode, program: (dialect: Dialect) => Program<Result>, lock?: Lock): Promise<Result> {
    return this.#engine.run(mode, () => program(this.#dialect), lock);
  }

  #dialectFor(settings: StoreSettings): Dialect {
    const { prefix = settings.prefix, schema = settings.schema } = this.#database.settings;
    checkPrefix(prefix);
    return this.#database.dialect({ prefix, schema });
  }

  #publish(moves: readonly Move[], added: readonly NewJob[]): void {
    this.#cursors.rewind(moves, added);
    const queues = new Set<string>();
    for (const { queue } of moves) queues.add(queue);
    for (const { queue } of added) queues.add(queue);
    this.#announce(queues, moves.length + added.length);
  }

  #announce(queues: Set<string>, jobs = Infinity): void {
    if (queues.size === 0) return;
    this.#watchers.wake(queues);
    this.#openEngine?.announce(queues, jobs);
  }
}

/** Carries what a plan has thrown past the engine, which would take it for the database's error. */
class PlanError extends DrayqError {}

function inPlan<Result>(step: () => Result): Result {
  try {
    return step();
  } catch (cause) {
    throw new PlanError('A plan failed.', { cause });
  }
}

// eslint-disable-next-line require-yield
function* answering<Result>(result: Result): Program<Result> {
  return result;
}

function native<Result>(dialect: Dialect, program: Program<Result>): Program<Result> {
  return oneByOne(program, dialect.native);
}
