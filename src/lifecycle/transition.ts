import type { Failure } from '../job/errors.js';
import { writeMeta, type JobMeta } from '../job/meta.js';
import type { Limits } from '../limits/rules.js';
import type { JobPatch, NewJob, StoredJob } from '../store/jobs.js';
import type { RecordChange } from '../store/records.js';

export type Patch = Omit<JobPatch, 'meta'> & { meta?: JobMeta };

/** How a job ended. `result` is JSON, and undefined where there is none or nobody needs it. */
export type Ending = { result: string | undefined } | Failure;

/** A move of one job, with all that has to happen in the same atomic step. */
export interface Transition {
  /** As it was last seen. The move applies only while its token is current. */
  job: Omit<StoredJob, 'data'>;
  meta: JobMeta;
  /** Null deletes it. */
  set: Patch | null;
  /** For its parent. */
  ending?: Ending | undefined;
  /** It comes back from the failed list, so its parent waits for it again. */
  reopens?: boolean;
  add?: readonly NewJob[] | undefined;
  records?: readonly RecordChange[] | undefined;
  /** Takes its place if a value that `records` expects has changed, or the key that it claims is held. */
  otherwise?: Transition;

  /** Its limits as the worker's code has them. */
  limits?: Limits | undefined;

  /** Holds back a rate limit's whole key. */
  hold?: { lane: string; until: number } | undefined;
  /** The lane whose pass a job in `add` takes over. */
  handsOn?: string;
}

export function isCompletion({ ending }: Transition): boolean {
  return ending !== undefined && 'result' in ending;
}

/** It touches nothing but its own job, so it can ride in an exchange. */
export function standsAlone(transition: Transition): boolean {
  const { job, meta, set, add, records, hold } = transition;
  return !(job.lane || set?.lane || set?.key || meta.slot || meta.parent || add || records || hold);
}

export function toJobPatch(set: Patch | null): JobPatch | null {
  return set?.meta ? { ...set, meta: writeMeta(set.meta) } : (set as JobPatch | null);
}
