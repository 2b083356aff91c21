import { DrayqError } from '../support/errors.js';
import { positiveCount, type Reader } from '../support/options.js';
import { digest } from '../support/text.js';
import { positiveNumber, weight, type DataFunction, type Limit } from './limit-options.js';
import { fromData, keyOf, type Conceal, type JobSpec } from './spec.js';

/** One limit as it applies to one job. */
export interface Rule {
  /** Which of the definition's limits it is. The id is left out for the first without a name. */
  readonly option: Limit['option'];
  readonly id?: Limit['id'] | undefined;
  /** The same for all jobs that share the limit and have the same key. */
  readonly key: string;
  readonly max: number;
  /** A function gave this `max` of 1, so other jobs of the key may have more. */
  readonly mayDiffer?: true | undefined;
  /** Only a rate limit has these. */
  readonly per?: number | undefined;
  readonly cost?: number | undefined;
  /** Its keys split up a fair key's jobs, so it holds back only some of them. */
  readonly isNarrow?: true | undefined;
}

/** The place in the queue that a fair key's first job was given, in place of its due time. */
export interface Turn {
  readonly at: number;
  /** How many jobs the key may start there. */
  readonly credit: number;
  readonly dueAt: number;
}

export interface Fair {
  readonly key: string;
  readonly weight: number;
  readonly turn?: Turn | undefined;
  /** The keys of the narrow limits at which it has joined a branch of its family. It is in that of the last. */
  readonly branches?: readonly string[] | undefined;
}

/** Stored with a job, so that it can be admitted without reading its data. */
export interface JobLimits {
  readonly rules: readonly Rule[];
  /** The jobs of a lane have the same limits, so only the first of them is ever looked at. */
  readonly lane: string;
  readonly isOrdered?: true | undefined;
  readonly fair?: Fair | undefined;
  /** Names the lanes of its fair key that differ from its own only in the keys of narrow limits or of `batch`. */
  readonly family?: string | undefined;
  readonly isBatched?: true | undefined;
}

/** A cost has to be above 0. */
const NO_COST = 1e-9;
const MOST_CACHED = 4000;
const LONGEST_CACHED = 200;
const digests = new Map<string, string>();
let lastQueue = { name: '', digest: '' };

export function hasLimits({
  concurrency,
  rateLimit,
  fair,
  batch,
}: Pick<JobSpec, 'concurrency' | 'rateLimit' | 'batch'> & { fair?: object | undefined }): boolean {
  return (concurrency ?? rateLimit ?? fair ?? batch) !== undefined;
}

export function limitsOf(
  job: JobSpec,
  data: unknown,
  queue: string,
  conceal: Conceal | undefined,
): JobLimits | undefined {
  if (!hasLimits(job)) return undefined;
  const { concurrency = [], rateLimit = [], batch } = job;
  const fairKey = keyOf(job, 'fair', data, job.fair, conceal);
  const fair = job.fair && {
    key: inQueue(digest('fair', fairKey!), queue),
    weight: valueOf(job.fair.weight ?? 1, data, weight, job, 'fair.weight'),
  };
  const ordered = concurrency.findIndex((limit) => limit.ordered);
  const rules = [...concurrency, ...rateLimit].map((limit, index) => {
    const key = keyOf(job, limit.path, data, limit, conceal);
    const differs = fair && key !== undefined && key !== fairKey;
    if (fair && index === ordered && key !== fairKey)
      throw new DrayqError(
        `${job.name}: fair would break the order of concurrency.ordered. Give both the same key.`,
      );
    return ruleFor(job, limit, key ?? '', data, differs && ordered < 0);
  });
  // An order holds across queues. Otherwise each queue has its own lane, so that a paused one holds up no other.
  if (ordered >= 0) return { rules, lane: rules[ordered]!.key, isOrdered: true, fair };
  const parts = fair ? [fair.key] : [];
  if (!batch) return { rules, lane: laneOf(wideRules(rules), queue, parts), fair };
  const batchKey = keyOf(job, 'batch', data, batch, conceal);
  const lane = laneOf(rules, queue, [...parts, cachedDigest('batch', job.name, batchKey ?? '')]);
  const hasFamily = fair && ((batchKey ?? fairKey) !== fairKey || isSplit({ rules }));
  const family = hasFamily ? laneOf(wideRules(rules), queue, [fair.key, 'batch', job.name]) : undefined;
  return { rules, lane, fair, family, isBatched: true };
}

function ruleFor(
  job: JobSpec,
  limit: Limit,
  key: string,
  data: unknown,
  isNarrow: boolean | undefined,
): Rule {
  const { option, path, id, name, per } = limit;
  const max = valueOf(limit.max, data, positiveCount, job, `${path}.max`);
  const cost = limit.cost && valueOf(limit.cost, data, positiveNumber, job, `${path}.cost`);
  if (cost && cost > max)
    throw new DrayqError(
      `${job.name}: the job costs ${cost}, and the ${name ? `rateLimit ${name}` : path} allows ${max}, so it could never start. Split it, or raise max.`,
    );
  const digested =
    name !== undefined
      ? cachedDigest('shared', name, key)
      : id
        ? cachedDigest('job', job.name, key, String(id))
        : cachedDigest('job', job.name, key);
  return {
    option,
    id: id || undefined,
    key: `${option[0]}:${digested}`,
    max,
    mayDiffer: (max === 1 && typeof limit.max === 'function') || undefined,
    per,
    cost,
    isNarrow: isNarrow || undefined,
  };
}

function valueOf(
  given: number | DataFunction,
  data: unknown,
  check: Reader<number>,
  job: JobSpec,
  option: string,
): number {
  if (typeof given === 'number') return given;
  return check(fromData(job, option, given, data), `${job.name}: what ${option} returned`);
}

function laneOf(rules: readonly Rule[], queue: string, others: readonly string[]): string {
  const parts: string[] = [];
  for (const { key } of rules) parts.push(key);
  parts.push(...others);
  return inQueue(parts.length > 1 ? cachedDigest(...parts) : parts[0]!, queue);
}

export function inQueue(name: string, queue: string): string {
  if (queue !== lastQueue.name) lastQueue = { name: queue, digest: digest(queue).slice(0, 12) };
  return `${name}:${lastQueue.digest}`;
}

/** A digest of the parts. Every push and every start needs one for each limit, so the recent ones are kept. */
function cachedDigest(...parts: string[]): string {
  let text = '';
  for (const part of parts) text += `${part.length} ${part}`;
  let name = digests.get(text);
  if (name !== undefined) return name;
  if (digests.size === MOST_CACHED) digests.clear();
  name = digest(...parts);
  if (text.length <= LONGEST_CACHED) digests.set(text, name);
  return name;
}

/** Those that are the same for all the jobs of a fair key. */
export function wideRules(rules: readonly Rule[]): readonly Rule[] {
  return rules.filter(({ isNarrow }) => !isNarrow);
}

/** Its lane also has jobs with other keys of its narrow limits. */
export function isSplit({ rules, family }: Pick<JobLimits, 'rules' | 'family'>): boolean {
  return family === undefined && rules.some(({ isNarrow }) => isNarrow);
}

/** For a job of a split lane that a narrow limit holds back. */
export function steppedAside({ rules, fair }: JobLimits, queue: string): JobLimits {
  const { key, weight } = fair!;
  const family = laneOf(wideRules(rules), queue, [key, 'aside']);
  return { rules, lane: laneOf(rules, queue, [key]), fair: { key, weight }, family };
}

/** The key of the limit at which the job is in a branch of its family. */
export function branchOf({ fair }: Pick<JobLimits, 'fair'>): string | undefined {
  return fair?.branches?.at(-1);
}

/** It has no turn in the family or branch that it is in then. */
export function withBranches(limits: JobLimits, branches: readonly string[] | undefined): JobLimits {
  return { ...limits, fair: { ...limits.fair!, turn: undefined, branches } };
}

/** For a job in a branch of its family. All jobs of a branch have its limit, so there that one is wide. */
export function inBranch(limits: JobLimits, queue: string): JobLimits {
  const key = branchOf(limits);
  if (key === undefined) return limits;
  const rules = limits.rules.map((rule) => (rule.key === key ? { ...rule, isNarrow: undefined } : rule));
  return { ...limits, rules, family: inQueue(cachedDigest(limits.family!, key), queue) };
}

/** Only valid while the job stands where it was put. */
export function turnOf(job: { dueAt: number }, limits: JobLimits | undefined): Turn | undefined {
  const turn = limits?.fair?.turn;
  return turn?.at === job.dueAt ? turn : undefined;
}

/** When the job falls due, which its stored time does not say once it has been given a turn. */
export function dueAtOf(job: { dueAt: number }, limits: JobLimits | undefined): number {
  return turnOf(job, limits)?.dueAt ?? job.dueAt;
}

/** Since when a job that is due has been so. */
export function dueSince(job: { at: number; dueAt: number }, limits: JobLimits | undefined): number {
  return turnOf(job, limits)?.dueAt ?? job.at;
}

/** Stored rules as today's definition has them, as far as that can be told without the job's data. */
export function currentRules(stored: readonly Rule[], job: JobSpec): readonly Rule[] {
  if (stored.every((rule) => currentRule(rule, job) === rule)) return stored;
  return stored.flatMap((rule) => currentRule(rule, job) ?? []);
}

/** The limit that the rule was made from, if the definition still has it. */
export function limitFor(rule: Rule, job: JobSpec): Limit | undefined {
  return job[rule.option]?.find(({ id }) => id === (rule.id ?? 0));
}

function currentRule(rule: Rule, job: JobSpec): Rule | undefined {
  const limit = limitFor(rule, job);
  if (!limit) return undefined;
  const max = typeof limit.max === 'number' ? limit.max : rule.max;
  const given = typeof limit.cost === 'function' ? rule.cost : limit.cost;
  // A job that has become too costly is let through, to be refused by a worker that can say why.
  const cost = given && (given > max ? NO_COST : given);
  const isSame = max === rule.max && cost === rule.cost && limit.per === rule.per;
  return isSame ? rule : { ...rule, max, per: limit.per, cost };
}

/** Whether a job that was admitted under its stored limits may start under today's. */
export function coversLimits(stored: JobLimits | undefined, current: JobLimits, job: JobSpec): boolean {
  if (!stored || (current.isOrdered && !stored.isOrdered)) return false;
  if (current.isBatched && current.lane !== stored.lane) return false;
  if (current.fair && !stored.fair) return false;
  const admitted = currentRules(stored.rules, job);
  return current.rules.every(({ key, max, cost = 1 }) =>
    admitted.some((rule) => rule.key === key && rule.max <= max && (rule.cost ?? 1) >= cost),
  );
}
