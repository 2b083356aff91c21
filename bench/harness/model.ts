export const STORES = ['redis', 'postgres', 'sqlite', 'mysql'] as const;
export type StoreKind = (typeof STORES)[number];

export interface Options {
  concurrency?: number;
  /** A fixed number of jobs, where the scenario does not size itself. */
  jobs?: number;
  /** Of a job's data as JSON. Default 100. */
  bytes?: number;
  /** Jobs in one push. */
  batch?: number;
  feature?:
    | 'timeout'
    | 'unique'
    | 'tags'
    | 'delay'
    | 'keep'
    | 'encryption'
    | 'failure'
    | 'keyed'
    | 'one-limit'
    | 'rate-limit'
    | 'per-second'
    | 'steps'
    | 'combined'
    | 'fair'
    | 'batch';
  /** How many keys the jobs of `fair` are spread over. */
  keys?: number;
  queues?: number;
  /** Worker processes, or workers in the one process of `rate-limit` and `distant-fleet`. */
  workers?: number;
  /** How long a handler waits, on average, in milliseconds. */
  handlerMs?: number;
  /** Each push has a transaction of its own. */
  transaction?: boolean;
  /** What else the store holds. */
  beside?: 'long-jobs' | 'held-back';
}

/** One thing to measure, in a process of its own. */
export interface Measurement {
  store: StoreKind;
  /** A file of scenarios/. */
  scenario: string;
  /** A file of contenders/. */
  contender: string;
  options: Options;
  /** How often to make it, unless `--runs` says. Default 1. */
  runs?: number;
}

/** A measurement, with an empty database to make it in. */
export interface Trial extends Measurement {
  url: string;
  folder: string;
  serverPid?: number | undefined;
  smoke: boolean;
  /** Where to write a CPU profile of the timed part. */
  profile?: string;
}

export type Figures = Record<string, number>;

export type Target = { times: number } | { value: number } | { within: number };

/** A line of the report: drayq against the best of `against`. */
export interface Row {
  name: string;
  subject: Measurement;
  against: Measurement[];
  /** What to call `against`, when it is not a peer. */
  baseline?: string;
  /** Default `rate`. */
  figure?: string;
  /** The figure of `against`, if it is another. */
  againstFigure?: string;
  /** Default jobs a second. */
  unit?: string;
  lowerIsBetter?: boolean;
  target?: Target;
}

export function measurement(
  store: StoreKind,
  scenario: string,
  options: Options = {},
  contender = 'drayq',
): Measurement {
  return { store, scenario, contender, options };
}

export function idOf({ store, scenario, contender, options }: Measurement): string {
  const settings = Object.entries(options).map(([key, value]) => `${key}=${value}`);
  return [store, scenario, contender, ...settings.sort()].join(' ');
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2;
}

export function percentile(values: readonly number[], percent: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil((values.length * percent) / 100) - 1]!;
}
