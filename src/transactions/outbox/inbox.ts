// A row of the inbox is a push that nobody has checked. The store lists it with the outbox's own rows.
import type { Backend } from '../../enqueue/backend.js';
import { prepare } from '../../enqueue/prepare.js';
import type { FailureReason } from '../../job/errors.js';
import { failure } from '../../job/failure.js';
import type { Job } from '../../job/job.js';
import { readMeta, writeMeta } from '../../job/meta-text.js';
import { markPush } from '../../job/tracing.js';
import { PLAIN_JOB, type JobHeader, type NewJob, type StoredJob } from '../../store/jobs.js';
import { INBOX_ROW, inboxNumberOf, type InboxRow } from '../../store/sql-access.js';
import { inFreshContext } from '../../support/async-context.js';
import { when } from '../../support/duration.js';
import { DrayqError, messageOf } from '../../support/errors.js';
import { newId } from '../../support/ids.js';
import { findRoundedNumber } from '../../support/json-numbers.js';
import * as read from '../../support/options.js';
import { show } from '../../support/text.js';
import { markIfCancelled } from '../cancel/cancel-job.js';
import { FROM_INBOX, type InboxCancel, type NotedRow } from '../cancel/unread-rows.js';
import { toFailed } from '../held/held-jobs.js';

/** Stands in for a name that no job can have. */
const UNNAMED = '$inbox';

/** Goes before data with a number that would be rounded. It is then not JSON, so a retry cannot run the job with it. */
const AS_WRITTEN = '(as written) ';

/** Reads rows with the jobs that one process knows. */
export class Inbox {
  readonly #backend: Backend;
  readonly #definitions: ReadonlyMap<string, Job>;
  readonly #patience: number;
  readonly #onLeft: ((job: string) => void) | undefined;

  /** A row of another job is left for `patience` milliseconds, for a process that knows it. */
  constructor(
    backend: Backend,
    definitions: ReadonlyMap<string, Job>,
    patience: number,
    onLeft?: (job: string) => void,
  ) {
    this.#onLeft = onLeft;
    this.#backend = backend;
    this.#definitions = definitions;
    this.#patience = patience;
  }

  /** `now` is on the clock of the row's database. */
  leaves(row: JobHeader, now: number): boolean {
    if (row.name !== INBOX_ROW || now - row.createdAt >= this.#patience) return false;
    const name = (JSON.parse(row.meta!) as InboxRow).job.trim();
    if (this.#definitions.has(name) || !isName(name)) return false;
    this.#onLeft?.(name);
    return true;
  }

  /** What `push` would store for the row, or else a job that fails with the reason. */
  jobOf(row: StoredJob): Promise<NewJob> {
    return fromInboxRow(row, this.#backend, this.#definitions);
  }
}

/** Says where the job came from, and marks it if a cancel came after its row. It then leaves its key to others. */
export function placeInboxJob(
  job: NewJob,
  row: StoredJob,
  source: string,
  cancels: readonly InboxCancel[],
  now: number,
): NewJob {
  const number = inboxNumberOf(row.id);
  const noted = Object.values((JSON.parse(row.meta!) as NotedRow).cancels ?? {}).map((filter) => ({
    filter,
  }));
  const later = cancels.filter(({ upTo }) => number <= upTo);
  const placed = { ...job, meta: writeMeta({ ...readMeta(job), inboxRow: { source, number } }) };
  const marked = markIfCancelled(placed, [...noted, ...later], now);
  return marked === placed ? placed : { ...marked, key: null };
}

function isName(text: string): boolean {
  try {
    read.name(text, 'inbox: job');
    return true;
  } catch {
    return false;
  }
}

async function fromInboxRow(
  row: StoredJob,
  backend: Backend,
  definitions: ReadonlyMap<string, Job>,
): Promise<NewJob> {
  const given = JSON.parse(row.meta!) as InboxRow;
  // As other systems pad and save text. JSON has no NUL outside an escape, and no store takes one.
  const text = row.data.trim().replaceAll('\0', '\ufffd');
  const name = given.job.trim();
  const job = definitions.get(name);
  const id = newId() + FROM_INBOX;
  const failed: NewJob = {
    ...PLAIN_JOB,
    id,
    name: UNNAMED,
    queue: job?.['~spec'].queue ?? backend.queue,
    data: text,
  };
  let reason: FailureReason = 'invalid-data';
  try {
    failed.name = read.name(name, 'inbox: job');
    const queue = given.queue?.trim() ? read.name(given.queue.trim(), `${name}: queue`) : undefined;
    failed.queue = queue ?? failed.queue;
    const at =
      given.runAt === null ? undefined : when(new Date(Math.ceil(Number(given.runAt))), `${name}: run_at`);
    failed.dueAt = at?.dueAt ?? null;
    if (!job) {
      reason = 'unknown-job';
      throw new DrayqError(`No worker knows a job named ${show(name)}. Add it to the config's jobs.`);
    }
    // The row has nothing to do with the request whose call happens to read it.
    return await inFreshContext({ job: name, id }, () =>
      prepare(backend, job, parseJson(text, name), { queue, when: at, idOf: () => id, trace: markPush }),
    );
  } catch (error) {
    if (findRoundedNumber(text) !== undefined) failed.data = AS_WRITTEN + text;
    return toFailed(failed, failure(reason, messageOf(error)));
  }
}

/** The parser's own message would quote the data. */
function parseJson(text: string, name: string): unknown {
  if (text === '') return undefined;
  let data: unknown;
  try {
    data = JSON.parse(text);
  } catch {
    throw new DrayqError(`${name}: data is not JSON. Give JSON text, such as '{"orderId":1}'.`);
  }
  // Other languages have 64-bit ids, which JavaScript would round to another record's.
  if (findRoundedNumber(text) !== undefined)
    throw new DrayqError(`${name}: data has a number that JavaScript would round. Give it as a string.`);
  return data;
}
