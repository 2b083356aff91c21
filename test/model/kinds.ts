// The kinds of job that the model pushes. The checks read a kind's options, so a new mix is one line here.
import type { JobContext } from 'drayq';
import type { Data, Turn } from './world.ts';

export interface Kind {
  /** As for `defineJob`, with durations in milliseconds. */
  options: Record<string, unknown>;
  /** What the handler does before the model holds it. */
  before?(context: JobContext, turn: Turn): Promise<void>;
  /** The kind that it pushes as its children. */
  child?: string;
}

const key = (data: Data) => data.key;
const shared = { name: 'shared', max: 2 };
const single = { name: 'single', max: 1, key };
const ordered = { name: 'ordered', max: 1, key, ordered: true };
const sharedRate = { name: 'rate', max: 2, per: 60 };
const fair = { key, weight: (data: Data) => (data.key === 'a' ? 1 : 2) };
const perKey = { max: (data: Data) => (data.key === 'a' ? 2 : 1), key };
const tokens = { name: 'tokens', max: 4, per: 50, cost: ({ n }: Data) => [0.5, 1, 1.5, 4][n % 4] };
/** Splits the jobs of each key. */
const parity = ({ n }: Data) => n % 2;

async function steps({ step }: JobContext, turn: Turn) {
  const first = await step.run('first', () => turn.job.stepRuns.push(turn.start));
  await step.sleep('nap', '15ms');
  if (first !== (await step.run('second', () => first))) turn.complain('got another result of a kept step');
}

async function signalled({ step }: JobContext, turn: Turn) {
  turn.job.awaits = 'signal';
  const value = await step.waitFor('go');
  turn.job.awaits = undefined;
  if (value !== turn.job.signals[0]) turn.complain(`got the signal ${value}, of ${turn.job.signals}`);
}

function parentOf(child: string, options: Kind['options'] = {}): Kind {
  return {
    options,
    child,
    async before({ step, job }, turn) {
      const items = [0, 1, 2].map((n) => ({ n, key: 'ab'[n % 2], parent: job.id }));
      turn.job.awaits = 'children';
      const outcomes = await step.allSettled('children', turn.definitions[child], items);
      turn.job.awaits = undefined;
      if (outcomes.some((outcome, n) => outcome.status === 'fulfilled' && outcome.value !== n))
        turn.complain(`got ${JSON.stringify(outcomes)} from its children`);
    },
  };
}

export const KINDS: Record<string, Kind> = {
  plain: { options: {} },
  kept: { options: { keep: 200, onFailed: true } },
  expiring: { options: { expires: 40, onFailed: true } },
  unique: { options: { unique: { until: 'finished', key } } },
  heldUnique: { options: { unique: { until: 'finished', key, for: 40 }, expires: 150, keepLog: true } },
  logging: { options: { keepLog: true, keep: 200, concurrency: shared } },
  untilStarted: { options: { unique: { until: 'started', key } } },
  debounced: { options: { debounce: { wait: 15, maxWait: 60, key } } },

  timed: { options: { timeout: 30, concurrency: single } },

  rated: { options: { rateLimit: { max: 1, per: 40 } } },
  ratedByKey: { options: { rateLimit: { max: 2, per: 60, key }, keep: 200 } },
  sharingRate: { options: { rateLimit: sharedRate } },
  sharing: { options: { concurrency: shared } },
  single: { options: { concurrency: single } },
  ordered: { options: { concurrency: ordered } },

  bothLimits: { options: { concurrency: shared, rateLimit: sharedRate, onFailed: true } },
  singleRated: { options: { concurrency: single, rateLimit: { max: 1, per: 30 } } },
  orderedRated: { options: { concurrency: ordered, rateLimit: sharedRate } },
  orderedUnique: { options: { concurrency: ordered, unique: { until: 'started', key }, expires: 150 } },
  singleExpiring: { options: { concurrency: single, expires: 60, onFailed: true } },
  singleDebounced: { options: { concurrency: single, debounce: { wait: 15, key }, keep: 200 } },
  ratedDebounced: { options: { rateLimit: sharedRate, debounce: { wait: 10, key }, expires: 150 } },
  sharingUnique: { options: { concurrency: shared, unique: { until: 'finished', key }, expires: 150 } },
  ratedUntilStarted: { options: { rateLimit: sharedRate, unique: { until: 'started', key } } },

  costly: { options: { rateLimit: tokens } },
  manyRates: { options: { rateLimit: [sharedRate, tokens, { max: 1, per: 30, key }] } },
  manySlots: { options: { concurrency: [shared, perKey] } },
  crossedSlots: { options: { concurrency: [single, shared, { max: 1, key: parity }], rateLimit: [tokens] } },

  fair: { options: { fair } },
  fairSharing: { options: { fair, concurrency: [shared, perKey], onFailed: true } },
  fairCostly: { options: { fair, rateLimit: [tokens, { max: 1, per: 20, key }], expires: 150 } },
  fairSplit: { options: { fair, concurrency: { max: 1, key: parity } } },
  fairSplitRated: { options: { fair, rateLimit: [sharedRate, { max: 1, per: 40, key: parity }] } },
  fairLight: {
    options: { fair: { key, weight: ({ key }: Data) => (key === 'a' ? 0.3 : 1) }, concurrency: { max: 1 } },
  },
  fairOrdered: { options: { fair, concurrency: ordered } },
  fairDebounced: { options: { fair, debounce: { wait: 10, key: parity } } },
  fairSteps: { options: { fair, keep: 200 }, before: steps },

  batched: { options: { batch: { size: 3, wait: 25, key } } },
  batchedAtOnce: { options: { batch: { size: 2 }, keep: 200, onFailed: true } },
  batchedSingle: { options: { batch: { size: 3, key }, concurrency: [single, shared] } },
  batchedCostly: { options: { batch: { size: 4, wait: 10 }, rateLimit: [tokens, sharedRate] } },
  batchedFair: { options: { batch: { size: 2, wait: 10, key: parity }, fair, concurrency: perKey } },
  batchedUnique: {
    options: { batch: { size: 2, wait: 10 }, unique: { until: 'started', key }, timeout: 30 },
  },

  steps: { options: { keep: 200 }, before: steps },
  singleSteps: { options: { concurrency: single, rateLimit: sharedRate }, before: steps },
  orderedSteps: { options: { concurrency: ordered }, before: steps },
  signalled: { options: { unique: { until: 'finished', key } }, before: signalled },
  sharingSignalled: { options: { concurrency: shared, rateLimit: sharedRate }, before: signalled },
  orderedSignalled: { options: { concurrency: ordered }, before: signalled },
  parent: parentOf('kept'),
  parentOfOrdered: parentOf('ordered', { onFailed: true }),
  sharingParent: parentOf('bothLimits', { concurrency: shared }),
  singleParent: parentOf('singleExpiring', { concurrency: single, unique: { until: 'finished', key } }),
};

const DURATIONS = ['keep', 'timeout', 'expires', 'wait', 'maxWait', 'per', 'for'];

export function withUnits(options: Kind['options']): Kind['options'] {
  const convert = (name: string, value: unknown) => {
    if (DURATIONS.includes(name)) return `${value}ms`;
    if (Array.isArray(value)) return value.map(withUnits);
    return value?.constructor === Object ? withUnits(value) : value;
  };
  return Object.fromEntries(Object.entries(options).map(([name, value]) => [name, convert(name, value)]));
}

/** The name under which jobs meet in a limit or a key, or undefined if the kind does not have the option. */
export function keyFor(option: string, { kind, data }: { kind: string; data: Data }) {
  const given = KINDS[kind].options[option];
  return given && `${given.name ?? kind}${given.key ? `/${given.key(data)}` : ''}`;
}
