import type { Settings } from '../config/settings.js';
import { captureCarried, type Carry } from '../job/carry.js';
import { checkData, type CheckedData } from '../job/data.js';
import { job as readJob, type Job } from '../job/job.js';
import { limitsOf } from '../job/limits.js';
import type { JobMeta, UniqueMeta } from '../job/meta.js';
import { writeMeta } from '../job/meta-text.js';
import { canonicalJson } from '../job/plain-json.js';
import {
  fromData,
  isOrdered,
  keyOf,
  ORDERED_PRIORITY,
  priority,
  queueFor,
  type Conceal,
  type JobSpec,
} from '../job/spec.js';
import { indexKeys, mergeTags, tagList } from '../job/tags.js';
import type { TracePush } from '../job/tracing.js';
import type { NewJob, NewKey } from '../store/jobs.js';
import { andThen, mapInOrder, type MaybePromise } from '../support/async.js';
import { LONGEST_DURATION, type When } from '../support/duration.js';
import { DrayqError } from '../support/errors.js';
import { newId } from '../support/ids.js';
import { object, refuse } from '../support/options.js';
import { digest } from '../support/text.js';

export interface PushSettings extends Pick<Settings, 'queue' | 'maxDataSize'> {
  readonly carry?: Carry | undefined;
  readonly encryption?: { conceal: Conceal } | undefined;
  /** Refuses a job that the store cannot serve. A push may give it another priority than its definition. */
  checkSupport(job: JobSpec, priority?: number): void;
}

export interface Push {
  queue?: string | undefined;
  when?: When | undefined;
  /** As the caller gave them. */
  options?: unknown;
  parent?: JobMeta['parent'];
  /** The parent's tags. */
  inheritedTags?: readonly string[] | undefined;
  /** A schedule's jobs belong to no request, so they carry nothing. */
  isScheduled?: boolean;
  trace?: TracePush | undefined;
  idOf?: (index: number) => string;
  /** What the push is part of, for messages. */
  where?: string;
}

const readOptions = object({ priority, tags: tagList });

/** Checks a push and turns it into what is stored. It is synchronous unless the schema is not. */
export function prepare(settings: PushSettings, job: Job, data: unknown, push: Push): MaybePromise<NewJob> {
  const spec = readJob(job, 'The job')['~spec'];
  const build = builderFor(settings, spec, push);
  const checked = checkData(spec.data, data, settings.maxDataSize, `${spec.name}: data`);
  return andThen(checked, (valid) => build(valid, 0));
}

export function prepareMany(
  settings: PushSettings,
  job: Job,
  items: readonly unknown[],
  push: Push,
): MaybePromise<NewJob[]> {
  const spec = readJob(job, 'The job')['~spec'];
  const build = builderFor(settings, spec, push, items.length);
  const where = `${push.where ? `${push.where}: ` : ''}${spec.name}: data`;
  return mapInOrder(items, (data, index) =>
    andThen(
      checkData(spec.data, data, settings.maxDataSize, items.length > 1 ? `${where}[${index}]` : where),
      (valid) => build(valid, index),
    ),
  );
}

export function itemsOf(items: unknown, where: string): readonly unknown[] {
  if (Array.isArray(items)) return items;
  const isIterable = typeof items === 'object' && items !== null && Symbol.iterator in items;
  return isIterable
    ? [...(items as Iterable<unknown>)]
    : refuse(`${where}: the list`, typeof items, 'Give an array with the data of each job.');
}

function builderFor(
  settings: PushSettings,
  spec: JobSpec,
  push: Push,
  batchSize?: number,
): (data: CheckedData, index: number) => NewJob {
  const { name, debounce } = spec;
  const queue = queueFor(spec, push.queue, settings);
  const options = push.options === undefined ? undefined : readOptions(push.options, `${name}: options`);
  const priority = options?.priority ?? spec.priority ?? 0;
  settings.checkSupport(spec, priority);
  if (priority !== 0 && isOrdered(spec)) throw new DrayqError(`${name}: ${ORDERED_PRIORITY}`);
  const dueAt = push.when?.dueAt ?? null;
  const delay = Math.max(push.when?.delay ?? 0, dueAt === null ? (debounce?.wait ?? 0) : 0);
  const hasOwnTime = dueAt !== null || (push.when?.delay ?? 0) > 0;
  const expiresIn = spec.expires ?? null;
  const isDue = dueAt === null && delay === 0;

  const { keep, onFailed, expires, redact } = spec;
  const definition: JobMeta['definition'] =
    keep || onFailed || expires
      ? { keeps: keep ? true : undefined, hasOnFailed: onFailed && true, expiresIn: expires }
      : undefined;
  const trace = push.trace?.(name, queue, batchSize);
  const given = (options?.tags ?? push.inheritedTags) && mergeTags(name, options?.tags, push.inheritedTags);
  const givenKeys = indexKeys(given);
  const carried = settings.carry && !push.isScheduled ? captureCarried(settings.carry, name) : undefined;
  const meta: JobMeta = { definition, carried, redact, parent: push.parent, trace, tags: given };
  const sharedMeta =
    definition || carried || redact || push.parent || trace || given ? writeMeta(meta) : null;
  const conceal = settings.encryption?.conceal;
  let firstOfLane: Map<string, NewJob> | undefined;

  return (data, index) => {
    const unique = uniqueOf(spec, data, conceal);
    const limits = limitsOf(spec, data.output, queue, conceal);
    const tags =
      spec.tags &&
      mergeTags(name, tagList(fromData(spec, 'tags', spec.tags, data.output), `${name}: tags()`), given);
    // Workers only need to see the first job of a lane. A job with a key may turn out not to be stored.
    const mayPark = limits !== undefined && isDue && !unique;
    const first = mayPark ? (firstOfLane ??= new Map()).get(limits.lane) : undefined;
    const job: NewJob = {
      id: push.idOf?.(index) ?? newId(),
      queue,
      name,
      data: data.text,
      meta:
        unique || limits || tags ? writeMeta({ ...meta, tags: tags ?? given, unique, limits }) : sharedMeta,
      priority,
      dueAt,
      delay,
      expiresIn,
      key: unique ? keyFor(unique, spec, hasOwnTime) : null,
      isLimited: limits !== undefined,
      lane: limits && (limits.isOrdered || (isDue && (limits.fair || limits.isBatched))) ? limits.lane : null,
      isParked: first !== undefined,
      tags: tags ? indexKeys(tags) : givenKeys,
    };
    if (first) job.lane = first.lane = limits!.lane;
    else if (mayPark) firstOfLane!.set(limits.lane, job);
    return job;
  };
}

function uniqueOf(
  spec: JobSpec,
  { input, output }: CheckedData,
  conceal: Conceal | undefined,
): UniqueMeta | undefined {
  // Debouncing keeps the latest data, so without a key all pushes of the job are one.
  if (spec.debounce)
    return {
      key: digest('debounce', spec.name, keyOf(spec, 'debounce', output, spec.debounce, conceal) ?? ''),
      kind: 'debounce',
    };
  if (!spec.unique) return undefined;
  const key = keyOf(spec, 'unique', output, spec.unique) ?? canonicalJson(input ?? {});
  return { key: digest('unique', spec.name, conceal?.(key) ?? key), kind: spec.unique.until };
}

function keyFor({ key: name, kind }: UniqueMeta, { debounce }: JobSpec, hasOwnTime: boolean): NewKey {
  if (!debounce) return { name, hold: kind === 'started' ? 'untilTaken' : 'firm' };
  // Bringing a push of `later` forward would start it before it is due.
  const maxWait = hasOwnTime ? undefined : debounce.maxWait;
  return { name, hold: 'firmUntilTaken', replaceWithin: maxWait ?? LONGEST_DURATION };
}
