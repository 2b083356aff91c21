import type { Pauses } from '../job/retry.js';
import { queueFor, type JobSpec } from '../job/spec.js';
import { DrayqError } from '../support/errors.js';
import { show, suggest } from '../support/text.js';
import { WORKER_DEFAULTS, type Settings, type SupervisorSettings, type WorkerSettings } from './settings.js';

/** A set of workers and how they work. It is plain data, so that a parent can hand it to a process. */
export interface Group extends Omit<WorkerSettings, keyof Policy['origins']> {
  name: string;
  /** Null for workers that stand in place of the supervisors. */
  supervisor: string | null;
  queues: string[];
}

/** What the command line or `work()` asks for, once checked. */
export interface Selection {
  supervisor?: string | undefined;
  queues?: string[] | undefined;
  workers?: WorkerSettings['workers'] | undefined;
  concurrency?: number | undefined;
}

export function selectGroups(settings: Settings, { supervisor, ...overrides }: Selection): Group[] {
  const names = [...settings.supervisors.keys()];
  if (supervisor !== undefined && !names.includes(supervisor)) {
    throw new DrayqError(
      `The config has no supervisor named ${show(supervisor)}. ${suggest(supervisor, names)}`,
    );
  }
  const isOverridden = Object.values(overrides).some((value) => value !== undefined);
  const selected =
    supervisor !== undefined ? [supervisor] : isOverridden || names.length === 0 ? [null] : names;
  return selected.map((name) => {
    const own = name === null ? {} : settings.supervisors.get(name)!;
    const all = { ...WORKER_DEFAULTS, ...settings, ...own };
    const { retryAfter, sleep, grace, maxBlocked, maxMemory } = all;
    const {
      queues = own.queues ?? [settings.queue],
      workers = all.workers,
      concurrency = all.concurrency,
    } = overrides;
    return {
      name: name ?? 'default',
      supervisor: name,
      queues,
      workers,
      concurrency,
      retryAfter,
      sleep,
      grace,
      maxBlocked,
      maxMemory,
    };
  });
}

/** The queues that the config or its jobs name and none of the groups takes from. */
export function unservedQueues(
  settings: Settings,
  groups: readonly Group[],
  jobs: Iterable<JobSpec>,
): string[] {
  const named = [
    ...(settings.supervisors.size > 0 ? selectGroups(settings, {}).flatMap((group) => group.queues) : []),
    ...[...jobs].map((job) => job.queue ?? settings.queue),
    ...settings.schedule.map(({ job, queue }) => queueFor(job['~spec'], queue, settings)),
  ];
  return [...new Set(named)].filter((queue) => !groups.some((group) => group.queues.includes(queue)));
}

/** How a job is tried, and how long it is kept. */
export interface Policy {
  tries: number;
  backoff: Pauses;
  timeout: number | null;
  retryFor: number | undefined;
  keep: number;
  keepFailed: number | null;
  /** Where each came from, in words. */
  origins: Record<'tries' | 'backoff' | 'timeout' | 'keep' | 'keepFailed', string>;
}

/** The job's own word, then that of the queue's supervisor (`preferred`, if it is one), the config, the default. */
export function policyFor(
  settings: Settings,
  job: Pick<JobSpec, 'retry' | 'timeout' | 'keep' | 'keepFailed'>,
  queue: string,
  preferred: string | null,
): Policy {
  const owners = [...settings.supervisors].filter(([, own]) =>
    (own.queues ?? [settings.queue]).includes(queue),
  );
  const [supervisor, own = {}] = owners.find(([name]) => name === preferred) ?? owners[0] ?? [];
  const { for: retryFor, tries = retryFor === undefined ? undefined : Infinity, backoff } = job.retry ?? {};
  const layers: [string, SupervisorSettings][] = [
    ['the job', { tries, backoff, timeout: job.timeout, keep: job.keep, keepFailed: job.keepFailed }],
    [`supervisor ${supervisor}`, own],
    ['the config', settings],
    ['the default', WORKER_DEFAULTS],
  ];
  const origins = {} as Policy['origins'];
  const first = <Key extends keyof Policy['origins']>(key: Key): WorkerSettings[Key] => {
    const [origin, values] = layers.find(([, values]) => values[key] !== undefined)!;
    origins[key] = origin;
    return values[key] as WorkerSettings[Key];
  };
  return {
    tries: first('tries'),
    backoff: first('backoff'),
    timeout: first('timeout'),
    keep: first('keep'),
    keepFailed: first('keepFailed'),
    retryFor,
    origins,
  };
}
