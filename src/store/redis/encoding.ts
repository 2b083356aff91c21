/**
 * A job's text is its header, name, meta and data, with NUL between them. Bulky data is kept apart.
 *
 * The header has these fields, with spaces between them: two flags (the kind of unique key and the
 * place of the data, `-` for none and here), state, token, rank, attempts, at, dueAt, createdAt,
 * expiresAt, lane, key, queue. `rank` and `at` have a fixed width, so that they sort as text.
 * The state and token count only while the job has no hold, and a hold adds one to the attempts.
 */
import type { JobChange, JobPatch, ListedJob, NewJob, ParkedJob, Position, StoredState } from '../jobs.js';
import type { TakenJob } from '../jobs.js';
import type { RecordRef } from '../records.js';

/** Makes times before 1970 positive. */
export const AT_OFFSET = 300_000_000_000_000;
export const DELETION = 0;
export const RELEASE = -1;
const TOP_PRIORITY = 1_000_000;
const BULKY_LENGTH = 2048;
const HOLD_PADDING = 64;

export type Row = [id: string, text: string, state: StoredState, hold: string | null, data: string | null];

/** A job as a take hands it over. */
export type Handed = string | [text: string, data: string | null, abandoned: 1 | null];

type Header = Omit<ListedJob, 'id' | 'name' | 'data' | 'meta' | 'state' | 'worker'> & { text: string };

const encodeAt = (at: number): string => String(at + AT_OFFSET).padStart(15, '0');
const encodeRank = (priority: number): string => String(TOP_PRIORITY - priority).padStart(7, '0');
const encodeMeta = (meta: string | null): string => (meta === null ? '' : `=${meta}`);
const isBulky = (job: NewJob): boolean => job.data.length > BULKY_LENGTH;

export function encodePosition({ priority, at, id }: Position): object {
  return { rank: encodeRank(priority), at: encodeAt(at), id };
}

/** Neighbours with the same header form a run, which the script prepares once. */
export function encodeNewJobs(jobs: readonly NewJob[]): {
  ids: string[];
  runs: object[];
  contents: string[];
} {
  const ids: string[] = [];
  const runs: { size: number }[] = [];
  const contents: string[] = [];
  let previous: NewJob | undefined;
  for (const job of jobs) {
    if (previous && shareHeader(previous, job)) runs.at(-1)!.size++;
    else runs.push(startRun(job));
    previous = job;
    ids.push(job.id);
    const start = `${job.name}\0${encodeMeta(job.meta)}\0`;
    if (isBulky(job)) contents.push(job.data, start);
    else contents.push(start + job.data);
  }
  return { ids, runs, contents };
}

function shareHeader(a: NewJob, b: NewJob): boolean {
  return (
    a.queue === b.queue &&
    a.priority === b.priority &&
    a.dueAt === b.dueAt &&
    a.delay === b.delay &&
    a.expiresIn === b.expiresIn &&
    a.lane === b.lane &&
    !(a.key || b.key) &&
    isBulky(a) === isBulky(b)
  );
}

function startRun(job: NewJob): { size: number; [field: string]: unknown } {
  return {
    size: 1,
    queue: job.queue,
    rank: encodeRank(job.priority),
    dueAt: job.dueAt ?? undefined,
    delay: job.delay,
    expiresIn: job.expiresIn ?? undefined,
    lane: job.lane ?? '',
    key: job.key?.name ?? '',
    keyKind: job.key ? (job.key.untilTaken ? 't' : 'e') : '-',
    replaceWithin: job.key?.replaceWithin,
    dataPlace: isBulky(job) ? 'a' : '-',
  };
}

/** Neighbours in the same group are read with one command. */
export function encodeRecordRuns(records: readonly RecordRef[]): object[] {
  const runs: { group: string; keys: string[] }[] = [];
  for (const { group, key } of records) {
    if (runs.at(-1)?.group === group) runs.at(-1)!.keys.push(key);
    else runs.push({ group, keys: [key] });
  }
  return runs;
}

/** Each change has a kind: one of the two common ones, or else the number of its patch, from 1. */
export function encodeChanges(changes: readonly JobChange[]): object {
  const patches: object[] = [];
  const kinds = changes.map(({ set }) => {
    if (!set) return DELETION;
    return set.state === 'pending' && Object.keys(set).length === 1
      ? RELEASE
      : patches.push(encodePatch(set));
  });
  return {
    ids: changes.map(({ job }) => job.id),
    tokens: changes.map(({ job }) => job.token),
    kinds,
    patches,
  };
}

function encodePatch({
  state,
  at,
  dueAt,
  attempts,
  meta,
  expiresAt,
  lane,
  key,
  keyUntilTaken,
}: JobPatch): object {
  return {
    state,
    at: at === undefined ? undefined : encodeAt(at),
    dueAt: dueAt?.toString(),
    attempts: attempts?.toString(),
    meta: meta === undefined ? undefined : encodeMeta(meta),
    expiresAt: expiresAt === null ? '' : expiresAt?.toString(),
    lane: lane === null ? '' : lane,
    key,
    keyKind: key && (keyUntilTaken ? 't' : 'e'),
  };
}

const HEADER = /^.. \S* (\S*) (\S*) (\S*) (\S*) (\S*) (\S*) (\S*) (\S*) \S* (.*)/s;

let lastHeader: Header | undefined;

// Jobs that were pushed together have the same header, so the last one is remembered.
function decodeHeader(jobText: string): Header {
  const text = jobText.slice(0, jobText.indexOf('\0'));
  if (text === lastHeader?.text) return lastHeader;
  const fields = HEADER.exec(text)!;
  return (lastHeader = {
    text,
    token: fields[1]!,
    priority: TOP_PRIORITY - Number(fields[2]),
    attempts: Number(fields[3]),
    at: Number(fields[4]) - AT_OFFSET,
    dueAt: Number(fields[5]),
    createdAt: Number(fields[6]),
    expiresAt: fields[7] ? Number(fields[7]) : null,
    lane: fields[8] || null,
    queue: fields[9]!,
  });
}

export function decodeHanded(id: string, handed: Handed, token: string, worker: string): TakenJob {
  if (typeof handed === 'string') return decodeTaken(id, handed, token, worker);
  const [text, dataApart, abandoned] = handed;
  const job = decodeTaken(id, text, token, worker);
  return Object.assign(job, { data: dataApart ?? job.data, abandoned: abandoned === 1 });
}

/** The job as it is under a hold with this token and worker. */
function decodeTaken(id: string, text: string, token: string, worker: string): TakenJob {
  const header = decodeHeader(text);
  const nameEnd = text.indexOf('\0', header.text.length + 1);
  const metaEnd = text.indexOf('\0', nameEnd + 1);
  return {
    id,
    queue: header.queue,
    token,
    name: text.slice(header.text.length + 1, nameEnd),
    data: text.slice(metaEnd + 1),
    meta: metaEnd === nameEnd + 1 ? null : text.slice(nameEnd + 2, metaEnd),
    state: 'running',
    priority: header.priority,
    attempts: header.attempts + 1,
    at: header.at,
    dueAt: header.dueAt,
    createdAt: header.createdAt,
    expiresAt: header.expiresAt,
    lane: header.lane,
    worker,
    abandoned: false,
  };
}

export function decodeRow([id, text, state, hold, dataApart]: Row, maxData = Infinity): ListedJob {
  const [, token = '', worker = ''] = /^([^ ]*) ([^\0]*)/.exec(hold?.slice(HOLD_PADDING) ?? '') ?? [];
  const job: ListedJob & { abandoned?: boolean } = decodeTaken(id, text, token, worker);
  delete job.abandoned;
  if (text[1] !== '-') job.data = dataApart;
  else if (Buffer.byteLength(job.data!) > maxData) job.data = null;
  if (hold) return job;
  const header = decodeHeader(text);
  return Object.assign(job, { state, token: header.token, attempts: header.attempts, worker: null });
}

export function decodeParked(id: string, text: string): ParkedJob {
  const { queue, token, priority, at } = decodeHeader(text);
  return { id, queue, token, priority, at };
}
