import { positiveDuration, type Duration } from '../../support/duration.js';
import { DrayqError, messageOf } from '../../support/errors.js';
import * as read from '../../support/options.js';
import { digest } from '../../support/text.js';
import { job as readJob, type Job } from '../job.js';
import { canonicalJson, toPlainJson } from '../plain-json.js';
import type { PushArguments } from '../pusher.js';
import { cronMatcher } from './cron.js';
import type { Ticks } from './ticks.js';
import { timeZone } from './time-zone.js';
import { ticksOf, type Timing } from './timing.js';

export type ScheduleOptions<Text extends string = string> = (
  | { cron: string; /** An IANA name. Default UTC. */ timezone?: string; every?: never }
  | { every: Duration<Text>; cron?: never; timezone?: never }
) & {
  queue?: string;
  /** Ticks that passed while nothing ran are made up `'once'` (the default), or skipped. */
  missed?: 'once' | 'skip';
};

export interface ScheduleEntry {
  /** The same on every machine that has the same entry. */
  readonly id: string;
  readonly job: Job;
  readonly data: unknown;
  readonly queue: string | undefined;
  readonly timing: Timing;
  readonly missed: 'once' | 'skip';
  readonly nextTick: Ticks;
}

const cron: read.Reader<string> = (value, where) => {
  const pattern = read.text(value, where).trim();
  const example = "Give five fields, or six with seconds first, such as '0 8 * * mon-fri'.";
  // Croner would read text with a colon as a date.
  if (pattern.includes(':')) read.refuse(where, value, example);
  let next: number;
  try {
    next = cronMatcher(pattern)(Date.now());
  } catch (error) {
    read.refuse(where, value, `${example} (${messageOf(error).replace(/^\w+: /, '')})`);
  }
  return next < Infinity
    ? pattern
    : read.refuse(where, value, 'That time never comes. Check its day and month.');
};

const readOptions = read.object({
  cron,
  timezone: timeZone,
  every: positiveDuration,
  queue: read.name,
  missed: read.oneOf('once', 'skip'),
});

/** An entry for the config's `schedule` or for `queue.schedules.set`: it pushes the job with this data at each tick. */
export function schedule<Input, Text extends string = string>(
  job: Job<Input>,
  data: PushArguments<NoInfer<Input>>[0],
  options: ScheduleOptions<Text>,
): ScheduleEntry {
  const where = `schedule of ${readJob(job, 'schedule: the job').name}:`;
  const { cron, timezone, every, queue, missed = 'once' } = readOptions(options, where);
  if ((cron === undefined) === (every === undefined))
    throw new DrayqError(`${where} give either cron or every.`);
  if (every && timezone)
    throw new DrayqError(`${where} an interval has no timezone. Remove it, or use cron.`);
  if (data !== undefined) toPlainJson(data, Infinity, `${where} data`);

  const zone = timezone ?? 'UTC';
  const id = digest(job.name, canonicalJson(data ?? {}), queue ?? '', cron ?? String(every), zone);
  const timing = cron ? { cron, timezone: zone } : { every: every! };
  return { id, job, data, queue, timing, missed, nextTick: ticksOf(timing) };
}

export const scheduleEntry: read.Reader<ScheduleEntry> = (value, where) =>
  read.isObject(value) && 'nextTick' in value
    ? (value as unknown as ScheduleEntry)
    : read.refuse(where, value, 'Give what schedule(job, data, { cron }) returns.');

export const scheduleEntries: read.Reader<ScheduleEntry[]> = (value, where) => {
  const entries = read.listOf(scheduleEntry)(value, where);
  const twice = entries.find(({ id }, index) => entries.findIndex((other) => other.id === id) < index);
  if (twice)
    throw new DrayqError(`${where} has ${twice.job.name} twice, with the same data and times. Remove one.`);
  return entries;
};

const CONFIG_PREFIX = 'config:';

/** The id under which an entry of the config is listed. */
export function configId({ job, id }: ScheduleEntry): string {
  return `${CONFIG_PREFIX}${job.name}:${id.slice(0, 8)}`;
}

export function isConfigId(id: string): boolean {
  return id.startsWith(CONFIG_PREFIX);
}

export const scheduleId: read.Reader<string> = (value, where) =>
  typeof value === 'string' && /^(?!\s)[^\p{Cc}\p{Cs}]{1,200}(?<!\s)$/u.test(value)
    ? value
    : read.refuse(
        where,
        value,
        'Give a string of 1 to 200 characters, with no control character and no space at either end.',
      );
