import { setTimeout as sleep } from 'node:timers/promises';
import {
  createQueue,
  defineJob,
  type Config,
  type Job,
  type JobDeclaration,
  type JobOptions,
  type Queue,
} from 'drayq';
import type { Store } from 'drayq/store';
import { z } from 'zod';
import { fill, KEYS, payloadMaker, payloads } from '../harness/jobs.ts';
import type { Options, Trial } from '../harness/model.ts';
import { scaled, until } from '../harness/timing.ts';
import { JOB, QUEUE, sqlitePath, STEPS, sum, type Contender, type Payload, type Stop } from './contender.ts';

type Settings = Partial<JobOptions<Payload, Payload>>;

export const RATE_LIMIT = { max: 250, perMs: 250 };
export const PER_SECOND = 1000;
const DELAY_MS = 20;
const BATCH_SIZE = 500;
const PER = `${RATE_LIMIT.perMs}ms` as const;

const data = z.object({ n: z.number().int(), text: z.string() });

const FEATURES: Record<Exclude<Options['feature'], undefined | 'fair' | 'batch' | 'steps'>, Settings> = {
  timeout: { timeout: '30s' },
  unique: { unique: { until: 'finished', key: ({ n }) => n } },
  delay: {},
  tags: { tags: ({ n }) => [`order:${n}`, `customer:${n % KEYS}`] },
  keep: { keep: '1h' },
  encryption: {},
  failure: { retry: { tries: 2, backoff: [] } },
  keyed: { concurrency: { max: 1, key: ({ n }) => n % KEYS } },
  // Never reached, so that only the cost of sharing it shows.
  'one-limit': { concurrency: { max: 2000 } },
  'rate-limit': { rateLimit: { max: RATE_LIMIT.max, per: PER } },
  'per-second': { rateLimit: { max: PER_SECOND, per: '1s' } },
  // A job costs 4 on average, so the costs allow the same rate. The other two limits allow a fifth more.
  combined: {
    rateLimit: [
      { max: 1.2 * RATE_LIMIT.max, per: PER },
      { max: 4 * RATE_LIMIT.max, per: PER, cost: ({ n }) => 1 + (n % 7) },
      { max: 5, per: PER, key: ({ n }) => n % ((1.2 * RATE_LIMIT.max) / 5) },
    ],
  },
};

export function declareJob(settings: Settings = {}): JobDeclaration<Payload, Payload> {
  return defineJob({ name: JOB, data, ...settings });
}

/** The job that a measurement is about, with the feature that its options name. */
export function implementJob(
  { feature, keys }: Options,
  handle: (payload: Payload, context: { job: { attempt: number } }) => Promise<void>,
): Job<Payload, void> {
  if (feature === 'fair') return declareJob({ fair: { key: ({ n }) => n % keys! } }).implement(handle);
  if (feature === 'steps')
    return declareJob().implement(async (payload, context) => {
      await handle(payload, context);
      for (let index = 0; index < STEPS; index++) await context.step.run(`step ${index}`, () => index);
    });
  if (feature !== 'batch') return declareJob(feature && FEATURES[feature]).implement(handle);
  return defineJob({
    name: JOB,
    data,
    batch: { size: BATCH_SIZE },
    handleBatch: (items) => Promise.all(items.map((item) => handle(item.data, item))),
  });
}

const heldBack = declareJob({ name: 'held-back', rateLimit: { max: 1, per: '1h' } }).implement(() => {});

export async function openStore({ store, url }: Trial): Promise<Store> {
  if (store === 'sqlite') return (await import('drayq/sqlite')).sqliteStore({ path: sqlitePath(url) });
  if (store === 'postgres') return (await import('drayq/postgres')).postgresStore({ url });
  if (store === 'mysql') return (await import('drayq/mysql')).mysqlStore({ url });
  return (await import('drayq/redis')).redisStore({ url });
}

export async function open(
  trial: Trial,
  store: Config['store'] = trial.url,
): Promise<Contender & { queue: Queue }> {
  const { feature, queues: queueCount, beside, transaction } = trial.options;
  const migrating = await openStore(trial);
  await migrating.migrate?.();
  await migrating.close();

  const queues = queueCount ? Array.from({ length: queueCount }, (_, index) => `queue-${index}`) : [QUEUE];
  const job = implementJob(trial.options, async () => {});
  const keys = [Buffer.alloc(32).toString('base64')];
  const config: Config = { store, ...(feature === 'encryption' && { encryption: { keys } }) };
  const queue = createQueue(config);
  const push = (payload: Payload): Promise<string> =>
    feature === 'delay' ? queue.later(`${DELAY_MS}ms`, job, payload) : queue.push(job, payload);

  let onParent: ((results: number) => void) | undefined;
  const parent = defineJob({
    name: 'parent',
    data: z.number(),
    async handle(count, { step }) {
      const results = await step.all('children', job, payloads(payloadMaker(trial), count));
      onParent?.(results.length);
    },
  });

  return {
    queue,
    push: transaction ? await pushWithin(trial, queue, job) : push,
    async pushMany(items) {
      if (feature === 'delay') return Promise.all(items.map(push)).then(() => sleep(DELAY_MS));
      if (!queueCount) return queue.pushMany(job, items);
      const share = (index: number): Payload[] => items.filter(({ n }) => n % queueCount === index);
      return Promise.all(queues.map((name, index) => queue.on(name).pushMany(job, share(index))));
    },
    async work(concurrency, handle) {
      const worked = implementJob(trial.options, async (payload, context) => {
        if (feature !== 'failure') return handle(payload);
        // The time runs from the first job that is handled, and has to include the tries that fail.
        if (context.job.attempt === (payload.n === 0 ? 1 : 2)) await handle(payload);
        if (context.job.attempt === 1) throw new Error('The first try fails.');
      });
      const jobs = [worked, parent, ...(beside === 'held-back' ? [heldBack] : [])];
      return startWorker({ ...config, jobs }, queues, concurrency);
    },
    async unfinished() {
      const counts = Object.values(await queue.counts());
      return sum(
        counts.map(({ pending, delayed, waiting, running }) => pending + delayed + waiting + running),
      );
    },
    isSettled:
      beside === 'long-jobs'
        ? undefined
        : async () => (await queue.jobs({ queue: QUEUE, state: 'running', limit: 1 })).length === 0,
    fanOut(children, finished) {
      onParent = finished;
      return queue.push(parent, children);
    },
  };
}

function startWorker(config: Config, queues: string[], concurrency: number): Stop {
  const worker = createQueue(config);
  void worker.work({ queues, concurrency });
  return () => worker.close();
}

async function pushWithin(trial: Trial, queue: Queue, job: Job<Payload>): Promise<Contender['push']> {
  const { connection, inTransaction } = await (await import('./driver.ts')).connect(trial);
  return (payload) => inTransaction(() => queue.within(connection).push(job, payload));
}

/** Stores what `beside` names, through the same API as any other job. */
export async function surround(trial: Trial): Promise<void> {
  const { url: store } = trial;
  const queue = createQueue({ store });

  if (trial.options.beside === 'held-back')
    await fill(trial, { pushMany: (items) => queue.pushMany(heldBack, items) }, scaled(trial, 100_000));

  if (trial.options.beside === 'long-jobs') {
    const count = scaled(trial, 5000);
    let started = 0;
    const long = declareJob({ name: 'long' }).implement(() => new Promise(() => started++));
    await queue.pushMany(long, payloads(payloadMaker(trial), count));
    startWorker({ store, jobs: [long] }, [QUEUE], count);
    await until(() => started === count);
  }

  await queue.close();
}
