import { randomBytes } from 'node:crypto';
import { DrayqError } from '../../support/errors.js';
import { ALL_CAPABILITIES, noJobs } from '../contract.js';
import type { Exchange, Exchanged, Listing, Plan, Read, Renewal, Snapshot } from '../contract.js';
import type { Search, Searched, Store, StoredCounts, StoreSettings } from '../contract.js';
import type { JobRef, ListedJob, NewJob, StoredState } from '../jobs.js';
import { checkPrefix } from '../prefix.js';
import { Watcher, Watchers } from '../watcher.js';
import { clientsFromUrl, clientsLike, type Client, type ClientSource } from './clients.js';
import { Connection } from './connection.js';
import { entriesIn, readRecordPage, restore } from './copy.js';
import { Locks } from './locks.js';
import { COUNTS, LIST, QUEUES, READ, SEARCH, SWEEP } from './lua/inspecting.js';
import { UNLIST } from './lua/waking.js';
import { EXCHANGE, RENEW } from './lua/working.js';
import { Pushes } from './pushes.js';
import { decodeExchanged, decodeRow, decodeSearched, decodeSnapshot } from './replies.js';
import type { ExchangeReply, ReadReply, Row, SearchReply } from './replies.js';
import { encodeExchange, encodeListing, encodeRead } from './requests.js';
import { DESCRIBE_SERVER, serverWarnings } from './server-check.js';
import { subscribe } from './subscription.js';

/** An ioredis `Redis` or `Cluster`. */
export interface RedisClient {
  readonly isCluster: boolean;
  duplicate(): unknown;
}

export type RedisStoreOptions = { prefix?: string | undefined } & (
  | { url: string; client?: undefined }
  | {
      /** The store opens connections of its own with this client's settings, and leaves the client alone. */
      client: RedisClient;
      url?: undefined;
    }
);

/** Keeps jobs in Redis or Valkey: a single server, one under Sentinel, or a cluster. */
export function redisStore({ url, client, prefix }: RedisStoreOptions): Store {
  if (typeof url === 'string' && !client) return new RedisStore(clientsFromUrl(url), prefix);
  if (url === undefined && typeof client?.isCluster === 'boolean' && 'status' in client) {
    return new RedisStore(clientsLike(client as Client), prefix);
  }
  throw new DrayqError('redisStore needs either { url } or { client }, a Redis or Cluster of ioredis.');
}

class RedisStore implements Store {
  readonly description: string;
  readonly capabilities = ALL_CAPABILITIES;
  readonly isPipelined = true;
  readonly #source: ClientSource;
  readonly #ownPrefix: string | undefined;
  readonly #watchers = new Watchers();
  readonly #tokenStem = randomBytes(6).toString('base64url');
  readonly #locks = new Locks({
    run: (script, args) => this.#run(script, args),
    exchange: (exchange, locker) => this.#exchange(exchange, locker),
    connect: () => this.#connect(),
    newToken: () => this.#newToken(),
  });
  readonly #pushes: Pushes;
  #tokens = 0;
  #keyBase: string;
  #connection: Connection | undefined;

  constructor(source: ClientSource, prefix: string | undefined) {
    this.description = source.description;
    this.#source = source;
    this.#pushes = new Pushes((script, args) => this.#run(script, args), this.description);
    this.#ownPrefix = prefix;
    this.#keyBase = keyBaseOf(prefix ?? 'drayq');
  }

  configure({ prefix }: StoreSettings): void {
    this.#keyBase = keyBaseOf(this.#ownPrefix ?? prefix);
  }

  async add(jobs: readonly NewJob[]): Promise<ReadonlyMap<string, string>> {
    return toMap(await this.#pushes.add(jobs, this.#newToken()));
  }

  exchange(exchange: Exchange): Promise<Exchanged> {
    const [first] = exchange.writes;
    if (first?.restore) return restore(this.#run.bind(this), first, this.#newToken());
    return this.#exchange(exchange) as Promise<Exchanged>;
  }

  locked(locks: readonly string[], plan: () => Plan<Exchange>): Promise<Exchanged> {
    return this.#locks.run(locks, plan);
  }

  async renew({ worker, lease, jobs }: Renewal): Promise<JobRef[]> {
    const input = JSON.stringify({ worker, lease, ids: jobs?.map(({ id }) => id) });
    const held = await this.#run<[string, string, string][]>(RENEW, [input]);
    return held.map(([id, queue, token]) => ({ id, queue, token }));
  }

  async read(read: Read): Promise<Snapshot> {
    const snapshot = decodeSnapshot(await this.#run<ReadReply>(READ, encodeRead(read)), read);
    if (read.recordPage) snapshot.recordPage = await readRecordPage(this.#run.bind(this), read.recordPage);
    return snapshot;
  }

  async list(listing: Listing): Promise<ListedJob[]> {
    const rows = await this.#run<(Row | null)[]>(LIST, encodeListing(listing));
    return rows
      .filter((row) => row !== null)
      .map((row) => Object.assign(decodeRow(row, listing.maxData), listing.hasEntries && entriesIn(row)));
  }

  async search(search: Search): Promise<Searched> {
    return decodeSearched(await this.#run<SearchReply>(SEARCH, [JSON.stringify(search)]));
  }

  async queues(): Promise<string[]> {
    return this.#run(QUEUES);
  }

  async counts(): Promise<Map<string, StoredCounts>> {
    const counts = new Map<string, StoredCounts>();
    for (const [queue, state, count] of await this.#run<[string, StoredState, number][]>(COUNTS)) {
      counts.set(queue, { ...(counts.get(queue) ?? noJobs()), [state]: count });
    }
    return counts;
  }

  async sweep(): Promise<boolean> {
    return (await Promise.all([this.#run(SWEEP), this.#pushes.sweep()])).some(Boolean);
  }

  watch(queues: readonly string[], wake: () => void, worker?: string): () => void {
    const watcher = new Watcher(queues, wake, worker);
    // If this fails for a worker that stops, the next push finds that nobody listens.
    const unlist = async (): Promise<void> => {
      if (worker !== undefined && this.#connection?.hasEnded === false)
        await this.#run(UNLIST, [JSON.stringify({ queues, worker })]).catch(() => {});
    };
    const unsubscribe = subscribe(this.#source, this.#keyBase, watcher, unlist);
    return this.#watchers.add(watcher, () => {
      unsubscribe();
      void unlist();
    });
  }

  /** Every connection migrates as it opens, so this opens one. */
  async migrate(): Promise<boolean> {
    const connection = this.#connect();
    await connection.run('return 0', []).finally(() => connection.close());
    return connection.hasMigrated;
  }

  async warnings(): Promise<string[]> {
    return serverWarnings(await this.#run(DESCRIBE_SERVER), this.description);
  }

  async close(): Promise<void> {
    this.#watchers.stop();
    await Promise.all([this.#pushes.close(), this.#locks.close()]);
    this.#connection?.close();
    this.#connection = undefined;
  }

  async #exchange(exchange: Exchange, locker?: string): Promise<Exchanged | null> {
    const token = this.#newToken();
    const worker = exchange.take?.worker ?? '';
    const watcher = this.#watchers.of(exchange.take);
    const wasIdle = watcher?.isIdle ?? false;
    const args = encodeExchange(exchange, token, locker, watcher);
    const reply = await this.#run<ExchangeReply | null>(EXCHANGE, args);
    const exchanged = reply === null ? null : decodeExchanged(reply, { token, worker });
    if (exchanged) watcher?.noteTake(wasIdle, exchanged);
    return exchanged;
  }

  #run<Reply>(script: string, args = ['{}']): Promise<Reply> {
    if (!this.#connection || this.#connection.hasEnded) this.#connection = this.#connect();
    return this.#connection.run(script, args);
  }

  #connect(): Connection {
    return new Connection(this.#source, this.#keyBase);
  }

  #newToken(): string {
    return this.#tokenStem + (this.#tokens++).toString(36);
  }
}

/** The braces put all keys in one slot of a cluster. */
function keyBaseOf(prefix: string): string {
  checkPrefix(prefix);
  return `{${prefix}}:`;
}

function toMap(pairs: string[]): Map<string, string> {
  const map = new Map<string, string>();
  for (let index = 0; index < pairs.length; index += 2) map.set(pairs[index]!, pairs[index + 1]!);
  return map;
}
