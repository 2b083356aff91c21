import {
  measurement,
  type Measurement,
  type Options,
  type Row,
  type StoreKind,
  type Target,
} from '../harness/model.ts';
import { MILLISECONDS } from './peers.ts';

const CPU = { unit: 'µs', lowerIsBetter: true };
const HALF = { times: 0.5 };
const EQUAL = { times: 1 };

function race(name: string, subject: Measurement, peers: string[], rest: Partial<Row>): Row {
  return { name, subject, against: peers.map((contender) => ({ ...subject, contender })), ...rest };
}

/** Work as production has it: many workers, few jobs, handlers that wait, and a network. */
export function production(store: StoreKind): Row[] {
  if (store === 'sqlite') return fleet(store, 16, []);
  if (store === 'mysql') return [...fleet(store, 16, []), ...sharedLock(store)];
  const peer = store === 'redis' ? 'bullmq' : 'graphile-worker';
  const rows = [...fleet(store, 16, [peer], HALF), ...fleet(store, 1, [peer])];
  if (store === 'postgres') return [...rows, ...network(store), ...sharedLock(store), ...contention()];
  const subject = measurement(store, 'fleet', { workers: 16 });
  const lighter = (name: string, rest: Partial<Row>): Row =>
    race(`idle fleet of 16, ${name}, lighter peer`, subject, ['bee-queue'], rest);
  return [
    ...rows,
    lighter("workers' CPU a job", { figure: 'workerCpu', ...CPU, target: EQUAL }),
    lighter("server's CPU a job", { figure: 'serverCpu', ...CPU }),
    lighter('push to start', { figure: 'median', ...MILLISECONDS }),
    ...network(store),
    ...sharedLock(store),
  ];
}

function fleet(store: StoreKind, workers: number, peers: string[], target?: Target): Row[] {
  const row = (name: string, rest: Partial<Row>): Row =>
    race(`idle fleet of ${workers}, ${name}`, measurement(store, 'fleet', { workers }), peers, rest);
  return [
    row("workers' CPU a job", { figure: 'workerCpu', ...CPU, target }),
    ...(store === 'sqlite' ? [] : [row("server's CPU a job", { figure: 'serverCpu', ...CPU, target })]),
    row('push to start', { figure: 'median', ...MILLISECONDS, target: target && EQUAL }),
  ];
}

function network(store: 'redis' | 'postgres'): Row[] {
  const isRedis = store === 'redis';
  const busy = (handlerMs: number, concurrency: number, target: Target): Row[] => {
    const subject = measurement(store, 'distant-drain', { handlerMs, concurrency });
    const peers = isRedis ? ['bullmq'] : ['bullmq', 'graphile-worker'];
    const name = `2 ms away, ${concurrency} handlers of ${handlerMs} ms`;
    return [
      race(`${name}, busy`, subject, peers, { figure: 'busy', unit: '%', target }),
      race(`${name}, worker's CPU a job`, subject, peers, { figure: 'workerCpu', ...CPU, target: HALF }),
    ];
  };
  const pushes = (name: string, figure: string): Row =>
    race(
      `2 ms away, 1,000 pushes a second, ${name}`,
      measurement(store, 'distant-push'),
      ['bullmq', isRedis ? 'bee-queue' : 'graphile-worker'],
      { figure, ...MILLISECONDS, target: EQUAL },
    );
  return [
    ...busy(10, 20, isRedis ? EQUAL : { times: 1.05 }),
    ...busy(50, 200, isRedis ? EQUAL : { value: 94 }),
    pushes('median', 'median'),
    pushes('99th percentile', 'slow'),
  ];
}

/** Workers take turns to start limited jobs, and across a network each turn lasts some round trips. */
function sharedLock(store: StoreKind): Row[] {
  const row = (name: string, options: Options): Row => {
    const fleetOf = (workers: number, jobs: number): Measurement =>
      measurement(store, 'distant-fleet', { ...options, handlerMs: 10, concurrency: 10, workers, jobs });
    return {
      name: `2 ms away, 8 workers, ${name}`,
      subject: fleetOf(8, 3000),
      against: [fleetOf(1, 1000)],
      baseline: 'one worker',
      target: EQUAL,
    };
  };
  return [
    row('plain jobs', {}),
    row('one concurrency limit', { feature: 'one-limit' }),
    row('1,000 concurrency keys', { feature: 'keyed' }),
    row('fair, 10 keys', { feature: 'fair', keys: 10 }),
  ];
}

function contention(): Row[] {
  const subject = measurement('postgres', 'contention', { workers: 16, jobs: 10_000 });
  const slowdown = (name: string, figure: string): Row => ({
    name: `16 busy workers, ${name}, time against one worker`,
    subject,
    against: [subject],
    baseline: 'plain jobs',
    figure,
    againstFigure: 'plainSlowdown',
    unit: '×',
    lowerIsBetter: true,
    target: { times: 1.5 },
  });
  return [
    slowdown('one concurrency limit', 'limitSlowdown'),
    slowdown('one step.all', 'fanOutSlowdown'),
    {
      name: '16 busy workers, share of a limit of 1,000 a second',
      subject,
      against: [],
      figure: 'percent',
      unit: '%',
      target: { value: 95 },
    },
  ];
}
