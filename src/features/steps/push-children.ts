import { createHash } from 'node:crypto';
import { prepareMany, type Push, type PushSettings } from '../../enqueue/prepare.js';
import type { ChildOptions } from '../../job/context.js';
import { job as readJob, type Job } from '../../job/job.js';
import { canonicalJson } from '../../job/plain-json.js';
import { markPush } from '../../job/tracing.js';
import type { NewJob } from '../../store/jobs.js';
import { idInSeries, newId } from '../../support/ids.js';
import { isObject, name as readName } from '../../support/options.js';
import { count } from '../../support/text.js';
import { pieceRecord, tallyRecord, type ChildrenState, type Tally } from './records.js';
import { checked, StepMistake, type StepHost, type StepScope } from './replay.js';

/** One write holds up a store, and on Redis every other client, so it has this many small jobs at most. */
const JOBS_IN_A_PIECE = 10_000;
/** A job with more than this counts as several. */
const SMALL_JOB = { characters: 2500, tags: 4 };
const DIGESTED_AT_ONCE = 200;

export interface Children {
  job: Job;
  items: readonly unknown[];
  options: ChildOptions | undefined;
}

/** Checks all of a step's children, and then stores those that no earlier pass has, piece by piece. */
export async function pushChildren(
  host: StepHost,
  settings: PushSettings,
  { where, key, kept, keep }: StepScope<ChildrenState>,
  { job, items, options }: Children,
): Promise<ChildrenState> {
  const { name, unique, debounce } = (await checked(() => readJob(job, `${where}: the job`)))['~spec'];
  if (unique || debounce) {
    const option = unique ? 'unique' : 'debounce';
    throw new StepMistake(
      `${where}: ${name} has ${option}, so a push of it may store no job to wait for. Use a job without.`,
    );
  }
  const series = kept?.series ?? newId();
  const prepare = (from: number, to: number): Promise<NewJob[]> =>
    checked(() =>
      prepareMany(settings, job, items.slice(from, to), {
        ...splitQueue(options, where),
        parent: { id: host.jobId, step: key },
        inheritedTags: host.tags,
        idOf: (index) => idInSeries(series, from + index),
        trace: markPush,
        where,
      }),
    );
  const children = await prepare(0, items.length);
  const lanes = new Set(children.flatMap(({ lane }) => lane ?? []));
  for (const [lane, holder] of lanes.size > 0 ? await host.orderedLanes() : []) {
    if (!lanes.has(lane)) continue;
    throw new StepMistake(
      `${where}: ${name} has ${holder}'s ordered key, so it could only start after ${holder} has ended. Give it another concurrency name or key.`,
    );
  }

  const state = { job: name, series, count: items.length, digest: kept?.digest ?? digestOf(items) };
  const tally = JSON.stringify({ open: items.length, pages: 0 } satisfies Tally);
  for (let from = kept?.pushed ?? 0; ;) {
    const to = endOfPiece(children, from);
    const piece = children.slice(from, to);
    // The jobs that these were parked behind may have ended by now, so each lane needs a first job anew.
    const add = from > 0 && piece.some(({ isParked }) => isParked) ? await prepare(from, to) : piece;
    // Each piece comes with a record that must be new, so it is never stored twice.
    const record =
      from === 0
        ? { ...tallyRecord(host.jobId, key), value: tally }
        : { ...pieceRecord(host.jobId, key, from), value: String(to) };
    const pushed = to < items.length ? to : undefined;
    const step = await keep(
      { ...state, pushed },
      { records: [add.length > 0 ? { ...record, expect: null } : record], add },
    );
    if (pushed === undefined) return step;
    from = pushed;
  }
}

/** The results that were kept answer the list that the children were pushed with, and no other. */
export function refuseChanges(kept: ChildrenState, { job, items }: Children, where: string): void {
  const { name } = readJob(job, `${where}: the job`);
  const change =
    (name !== kept.job && `${kept.job}, and is now given ${name}`) ||
    (items.length !== kept.count && `${count(kept.count, 'job')}, and is now given ${items.length}`) ||
    (kept.digest && kept.digest !== digestOf(items) && 'its jobs with other data than it is now given');
  if (change)
    throw new StepMistake(
      `${where} has pushed ${change}. Give the changed step a new name, and work out data that can change in a step.run.`,
    );
}

function endOfPiece(children: readonly NewJob[], from: number): number {
  let to = from;
  for (let size = 0; to < children.length && size < JOBS_IN_A_PIECE; to++) {
    const { data, meta, tags } = children[to]!;
    const characters = data.length + (meta?.length ?? 0);
    size += Math.max(1, characters / SMALL_JOB.characters, (tags?.length ?? 0) / SMALL_JOB.tags);
  }
  return to;
}

/** A push takes its queue from `on`, which a step does not have. */
function splitQueue(given: ChildOptions | undefined, where: string): Pick<Push, 'queue' | 'options'> {
  if (!isObject(given)) return { options: given };
  const { queue, ...options } = given;
  return { queue: queue === undefined ? undefined : readName(queue, `${where}: options.queue`), options };
}

function digestOf(items: readonly unknown[]): string {
  const hash = createHash('sha256');
  for (let from = 0; from < items.length; from += DIGESTED_AT_ONCE)
    hash.update(canonicalJson(items.slice(from, from + DIGESTED_AT_ONCE)));
  return hash.digest('base64url').slice(0, 22);
}
