import { randomBytes } from 'node:crypto';
import { DrayqError } from '../../support/errors.js';
import { ALL_CAPABILITIES, noJobs } from '../contract.js';
import type { Commit, Exchange, Exchanged, Listing, Read, Renewal, Snapshot } from '../contract.js';
import type { Store, StoredCounts, StoreSettings } from '../contract.js';
import { NEVER } from '../jobs.js';
import type { JobRef, ListedJob, NewJob, StoredJob, StoredState } from '../jobs.js';
import { checkPrefix } from '../prefix.js';
import { isOwnedByJob } from '../records.js';
import { clientsFromUrl, clientsLike, type Client, type ClientSource } from './clients.js';
import { Connection } from './connection.js';
import { decodeHanded, decodeParked, decodeRow, type Handed, type Row } from './encoding.js';
import { encodeChanges, encodeNewJobs, encodePosition, encodeRecordRuns } from './encoding.js';
import { ADD, COMMIT } from './lua/adding.js';
import { COUNTS, LIST, QUEUES, READ, SWEEP } from './lua/inspecting.js';
import { EXCHANGE, RENEW } from './lua/working.js';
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

type ExchangeReply = [now: number, nextAt?: number | null, ids?: string, ...jobs: Handed[]];
type ReadReply = [
  now: number,
  jobs: (Row | null)[],
  holders: (string | null)[],
  values: (string | null)[],
  groups: string[][],
  laneSizes: number[],
  parkedIds: string,
  parkedTexts: string[],
];

const countArgument = (count: number): string => String(Math.min(count, 2 ** 31));

// Null goes to the scripts as false, which is also what Redis gives them for an absent value.
const nullAsFalse = <Value>(value: Value | null): Value | false => (value === null ? false : value);

class RedisStore implements Store {
  readonly description: string;
  readonly capabilities = ALL_CAPABILITIES;
  readonly isPipelined = true;
  readonly #source: ClientSource;
  readonly #ownPrefix: string | undefined;
  readonly #watches = new Set<() => void>();
  readonly #tokenStem = randomBytes(6).toString('base64url');
  #tokens = 0;
  #keyBase: string;
  #connection: Connection | undefined;

  constructor(source: ClientSource, prefix: string | undefined) {
    this.description = source.description;
    this.#source = source;
    this.#ownPrefix = prefix;
    this.#keyBase = keyBaseOf(prefix ?? 'drayq');
  }

  configure({ prefix }: StoreSettings): void {
    this.#keyBase = keyBaseOf(this.#ownPrefix ?? prefix);
  }

  async add(jobs: readonly NewJob[]): Promise<ReadonlyMap<string, string>> {
    const { ids, runs, contents } = encodeNewJobs(jobs);
    return toMap(await this.#run(ADD, { token: this.#newToken(), ids, runs }, contents));
  }

  async exchange({ done, changes, take }: Exchange): Promise<Exchanged> {
    const token = this.#newToken();
    // A list, which the script reads faster than an object.
    const input: unknown[] = [done.map(({ id }) => id)];
    if (take) input.push(take.queues, take.limit, take.lease, token, take.worker);
    if (take?.onlyIf) input.push(take.onlyIf.group, take.onlyIf.key, nullAsFalse(take.onlyIf.value));
    const more =
      changes.length > 0
        ? [JSON.stringify({ token: this.#newToken(), changes: encodeChanges(changes) })]
        : [];

    const [now, nextAt, ids, ...handed] = await this.#run<ExchangeReply>(EXCHANGE, input, more);
    if (!take || ids === undefined) return { now, jobs: [], nextAt: null, refused: take !== null };
    const idList = ids.split(' ');
    const jobs = handed.map((job, index) => decodeHanded(idList[index]!, job, token, take.worker));
    return { now, jobs, nextAt: nextAt == null || nextAt >= NEVER ? null : nextAt, refused: false };
  }

  async renew({ worker, lease, jobs }: Renewal): Promise<JobRef[]> {
    const ids = jobs?.map(({ id }) => id);
    const held = await this.#run<[string, string, string][]>(RENEW, { worker, lease, ids });
    return held.map(([id, queue, token]) => ({ id, queue, token }));
  }

  async commit({ add = [], jobs = [], records = [] }: Commit): Promise<boolean> {
    const { ids, runs, contents } = encodeNewJobs(add);
    const input = {
      token: this.#newToken(),
      ids,
      runs,
      changes: encodeChanges(jobs),
      records: records.map(({ group, key, expect, value, expiresAt }) => ({
        group,
        key,
        expect: nullAsFalse(expect),
        value: nullAsFalse(value),
        expiresAt,
        isOwned: isOwnedByJob(group),
      })),
    };
    return (await this.#run(COMMIT, input, contents)) === 1;
  }

  async read({ jobs = [], keys = [], records = [], groups = [], lanes = [] }: Read): Promise<Snapshot> {
    // Flat lists, which the script reads faster than objects.
    const reply = await this.#run<ReadReply>(READ, {
      jobs,
      keys,
      groups,
      recordRuns: encodeRecordRuns(records),
      lanes: lanes.map(({ lane }) => lane),
      laneLasts: lanes.map(({ limit }) => countArgument(limit - 1)),
    });
    const [now, rows, holders, values, pairs, laneSizes, parkedIds, parkedTexts] = reply;
    const parked = parkedIds
      .split(' ', parkedTexts.length)
      .map((id, index) => decodeParked(id, parkedTexts[index]!));
    let laneEnd = 0;
    return {
      now,
      jobs: rows.map((row) => row && (decodeRow(row) as StoredJob)),
      keys: holders,
      records: values,
      groups: pairs.map(toMap),
      lanes: laneSizes.map((size) => parked.slice(laneEnd, (laneEnd += size))),
    };
  }

  async list({ queue, state, after, reverse, limit, maxData }: Listing): Promise<ListedJob[]> {
    const input = {
      queue,
      state,
      after: after && encodePosition(after),
      reverse,
      limit: countArgument(limit),
      maxData: Math.min(maxData, 2 ** 31),
    };
    return (await this.#run<Row[]>(LIST, input)).map((row) => decodeRow(row, maxData));
  }

  async queues(): Promise<string[]> {
    return this.#run(QUEUES, {});
  }

  async counts(): Promise<Map<string, StoredCounts>> {
    const counts = new Map<string, StoredCounts>();
    for (const [queue, state, count] of await this.#run<[string, StoredState, number][]>(COUNTS, {})) {
      counts.set(queue, { ...(counts.get(queue) ?? noJobs()), [state]: count });
    }
    return counts;
  }

  async sweep(): Promise<boolean> {
    return (await this.#run(SWEEP, {})) === 1;
  }

  watch(queues: readonly string[], wake: () => void): () => void {
    const channels = queues.map((queue) => `${this.#keyBase}wake:${queue}`);
    const stop = subscribe(this.#source, channels, wake);
    this.#watches.add(stop);
    return () => void (this.#watches.delete(stop) && stop());
  }

  async warnings(): Promise<string[]> {
    return serverWarnings(await this.#run(DESCRIBE_SERVER, {}), this.description);
  }

  async close(): Promise<void> {
    for (const stop of this.#watches) stop();
    this.#watches.clear();
    this.#connection?.close();
    this.#connection = undefined;
  }

  #run<Reply>(script: string, input: object, contents: string[] = []): Promise<Reply> {
    if (!this.#connection || this.#connection.hasEnded) {
      this.#connection = new Connection(this.#source, this.#keyBase);
    }
    return this.#connection.run(script, [JSON.stringify(input)].concat(contents));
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
