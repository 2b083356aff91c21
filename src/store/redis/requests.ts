/** The arguments of the scripts. Flat lists are used where they are long, since Lua reads those faster than objects. */
import type { Exchange, Head, Listing, Read, Write } from '../contract.js';
import { isOrderedByPriority, NEVER } from '../jobs.js';
import type { JobPatch, NewJob } from '../jobs.js';
import { isOwnedByJob, type RecordChange, type RecordRef } from '../records.js';
import { shelfFor, shelvedTags } from '../shelves.js';
import type { Watcher } from '../watcher.js';
import { encodeAt, encodeMeta, encodeRank, encodeTurn, KEY_HOLDS } from './job-text.js';

export const DELETION = 0;
const BULKY_LENGTH = 2048;

// The unit of cost is the server's time for a small plain job that shares its header.
const COST_PER_SCRIPT = 100_000;
const FULL_COST = 10;
const TAG_COST = 2;
const CHARACTERS_PER_COST = 500;

export const isBulky = (job: { data: string }): boolean => job.data.length > BULKY_LENGTH;
const isPlainJob = (job: NewJob): boolean => !job.key && job.lane === null && !isBulky(job);
const hasTags = (job: NewJob): boolean => Boolean(job.tags?.length);
const finite = (count: number): number => Math.min(count, 2 ** 31);
const ifAny = <Item>(items?: readonly Item[]): readonly Item[] | undefined =>
  items?.length ? items : undefined;

// Null goes to the scripts as false, which is also what Redis gives them for an absent value.
const nullAsFalse = <Value>(value: Value | null): Value | false => (value === null ? false : value);
const nullAsEmpty = <Value>(value: Value | null): Value | '' => (value === null ? '' : value);

/** Splits jobs into as few lists as one script each can add in about a third of a second. */
export function inPieces(jobs: readonly NewJob[]): (readonly NewJob[])[] {
  const pieces: NewJob[][] = [];
  const arePlain = jobs.every(isPlainJob);
  let start = 0;
  for (let index = 0, cost = 0; index < jobs.length; index++) {
    const job = jobs[index]!;
    if (cost >= COST_PER_SCRIPT) {
      pieces.push(jobs.slice(start, index));
      [start, cost] = [index, 0];
    }
    const isCheap = arePlain && index > start && shareHeader(jobs[index - 1]!, job);
    cost += TAG_COST * (job.tags?.length ?? 0);
    cost += (isCheap ? 1 : FULL_COST) + (job.data.length + (job.meta?.length ?? 0)) / CHARACTERS_PER_COST;
  }
  return [...pieces, start === 0 ? jobs : jobs.slice(start)];
}

export function encodeAdd(jobs: readonly NewJob[], token: string): { args: string[]; isPlain: boolean } {
  const contents: string[] = [];
  const batch = encodeNewJobs(jobs, contents);
  return { args: [JSON.stringify(batch), token].concat(contents), isPlain: batch.isPlain && !jobs[0]?.key };
}

/** Neighbours with the same header form a run, which the script prepares once. Appends to `contents`. */
function encodeNewJobs(
  jobs: readonly NewJob[],
  contents: string[],
): { isPlain: boolean; [field: string]: unknown } {
  const contentsBefore = contents.length;
  const [ids, keys, lanes]: [string[], string[], string[]] = [[], [], []];
  const runs: { size: number; queue: string }[] = [];
  let previous: NewJob | undefined;
  for (const job of jobs) {
    if (previous && shareHeader(previous, job)) runs.at(-1)!.size++;
    else runs.push(startRun(job));
    previous = job;
    ids.push(job.id);
    if (job.key) keys.push(job.key.name);
    if (job.lane !== null) lanes.push(job.lane);
    const start = `${job.name}\0${encodeMeta(job.meta)}\0`;
    if (isBulky(job)) contents.push(job.data, start);
    else contents.push(start + job.data);
  }
  const queues = [...new Set(runs.map(({ queue }) => queue))];
  const hasPlainKeys = keys.length === 0 || new Set(keys).size === ids.length;
  const isPlain = lanes.length === 0 && !jobs.some(isBulky) && areDistinct(ids) && hasPlainKeys;
  const shelf = shelfFor(jobs);
  // A job with a key may be given its tags anew. They stay on one shelf, so that a search that is under way meets it once.
  const tags = jobs.some(hasTags)
    ? jobs.map((job) => shelvedTags(job, job.key ? 0 : shelf) ?? false)
    : undefined;
  return { ids, keys, lanes, tags, runs, queues, contentsBefore, isPlain };
}

/** The ids of one process rise, which is quicker to check. */
function areDistinct(ids: readonly string[]): boolean {
  return ids.every((id, index) => index === 0 || ids[index - 1]! < id) || new Set(ids).size === ids.length;
}

function shareHeader(a: NewJob, b: NewJob): boolean {
  return (
    a.queue === b.queue &&
    a.name === b.name &&
    a.priority === b.priority &&
    a.dueAt === b.dueAt &&
    a.delay === b.delay &&
    a.expiresIn === b.expiresIn &&
    a.isLimited === b.isLimited &&
    a.isParked === b.isParked &&
    (a.lane === null) === (b.lane === null) &&
    a.key?.hold === b.key?.hold &&
    a.key?.replaceWithin === b.key?.replaceWithin &&
    isBulky(a) === isBulky(b)
  );
}

function startRun(job: NewJob): { size: number; queue: string; [field: string]: unknown } {
  const replaceWithin = job.key?.replaceWithin;
  return {
    size: 1,
    queue: job.queue,
    name: job.name,
    rank: encodeRank(job.priority),
    dueAt: job.dueAt ?? undefined,
    delay: job.delay,
    expiresIn: job.expiresIn ?? undefined,
    limited: job.isLimited ? 'L' : '',
    isParked: job.isParked || undefined,
    hasLane: job.lane !== null || undefined,
    keyHold: job.key ? KEY_HOLDS[job.key.hold] : '-',
    replaceWithin: replaceWithin && Math.min(replaceWithin, NEVER),
    dataPlace: isBulky(job) ? 'a' : '-',
  };
}

/** The first argument is all that plain jobs need: the deletions that come first, and the take. The second has the rest. */
export function encodeExchange(
  { writes, take }: Exchange,
  token: string,
  locker: string | undefined,
  watcher: Watcher | undefined,
): string[] {
  const others = writes.findIndex((write) => !isOneChange(write) || write.jobs![0]!.set !== null);
  const { ids, tokenRuns } = encodeChanged(others < 0 ? writes : writes.slice(0, others));
  const input: unknown[] = [ids, tokenRuns, token];
  const watching = watcher ? (watcher.isIdle ? 'idle' : 'busy') : false;
  if (take) input.push(take.queues, finite(take.limit), take.lease, take.worker, watching);
  if (take?.onlyIf) input.push(take.onlyIf.group, take.onlyIf.key, nullAsFalse(take.onlyIf.value));

  if (others < 0 && !locker && !take?.admitted) return [JSON.stringify(input)];
  const admitted = take?.admitted && {
    ids: take.admitted.map(({ id }) => id),
    tokens: take.admitted.map((job) => job.token),
  };
  const contents: string[] = [];
  const details = { locker, admitted, ...(others >= 0 && encodeWrites(writes.slice(others), contents)) };
  return [JSON.stringify(input), JSON.stringify(details)].concat(contents);
}

/** Each token is followed by the number of neighbours that have it: the jobs of one take share theirs. */
function encodeChanged(writes: readonly Write[]): { ids: string[]; tokenRuns: (string | number)[] } {
  const [ids, tokenRuns]: [string[], (string | number)[]] = [[], []];
  for (const { jobs = [] } of writes) {
    for (const { job } of jobs) {
      ids.push(job.id);
      if (tokenRuns[tokenRuns.length - 2] === job.token) (tokenRuns[tokenRuns.length - 1] as number)++;
      else tokenRuns.push(job.token, 1);
    }
  }
  return { ids, tokenRuns };
}

function isOneChange({ jobs, add, records }: Write): boolean {
  return jobs?.length === 1 && !add?.length && !records?.length;
}

/** Each job change has a kind: DELETION, or the number of its patch, from 1. A write of one change alone is false. */
function encodeWrites(writes: readonly Write[], contents: string[]): object {
  const [kinds, patches]: [number[], object[]] = [[], []];
  let previous: JobPatch | undefined;
  for (const { jobs = [] } of writes) {
    for (const { set } of jobs) {
      // Jobs that end together mostly have the same.
      if (set && !(previous && isSamePatch(previous, set))) patches.push(encodePatch((previous = set)));
      kinds.push(set ? patches.length : DELETION);
    }
  }
  return {
    ...encodeChanged(writes),
    kinds,
    patches,
    writes: writes.map(
      (write) =>
        !isOneChange(write) && {
          changes: write.jobs?.length ?? 0,
          records: ifAny(write.records)?.map(encodeRecordChange),
          add: write.add?.length ? encodeNewJobs(write.add, contents) : undefined,
        },
    ),
  };
}

function isSamePatch(a: JobPatch, b: JobPatch): boolean {
  for (const field in a) if (a[field as keyof JobPatch] !== b[field as keyof JobPatch]) return false;
  for (const field in b) if (!(field in a)) return false;
  return true;
}

function encodePatch(patch: JobPatch): object {
  const { state, at, dueAt, attempts, meta, expiresAt, key, isLimited, lane, line } = patch;
  const hold = key?.hold ?? patch.keyHold;
  return {
    state,
    at: at === undefined ? undefined : encodeAt(at),
    dueAt: dueAt?.toString(),
    attempts: attempts?.toString(),
    meta: meta === undefined ? undefined : encodeMeta(meta),
    expiresAt: nullAsEmpty(expiresAt)?.toString(),
    key: nullAsEmpty(key && key.name),
    keyHold: hold && KEY_HOLDS[hold],
    limited: isLimited === undefined ? undefined : isLimited ? 'L' : '',
    lane: nullAsEmpty(lane && lane.name),
    turn: nullAsEmpty(lane && encodeTurn(lane.turn)),
    line: nullAsEmpty(line),
  };
}

export function encodeRecordChange({ group, key, expect, value, expiresAt }: RecordChange): object {
  const isOwned = isOwnedByJob(group) || undefined;
  return { group, key, expect: nullAsFalse(expect), value: nullAsFalse(value), expiresAt, isOwned };
}

/** With a locker, the read first takes its locks, or checks that it still holds them. */
export function encodeRead(read: Read, lock?: { locker: string; isHeld: boolean }): string[] {
  const { laneNames, expired } = read;
  const input = {
    ...lock,
    jobs: ifAny(read.jobs),
    headers: ifAny(read.headers),
    keys: ifAny(read.keys),
    records: read.records && encodeRecordRuns(read.records),
    groups: ifAny(read.groups),
    fronts: ifAny(read.fronts)?.map(({ name, limit }) => ({ name, limit: String(finite(limit)) })),
    lanes: encodeHeads(read.lanes),
    lines: encodeHeads(read.lines),
    laneNames: laneNames && { after: laneNames.after, limit: finite(laneNames.limit) },
    expired: expired ? String(finite(expired)) : undefined,
  };
  return [JSON.stringify(input)];
}

function encodeHeads(heads: readonly Head[] = []): object | undefined {
  if (heads.length === 0) return undefined;
  return { names: heads.map(({ name }) => name), limits: heads.map(({ limit }) => String(finite(limit))) };
}

/** Neighbours in the same group are read with one command. */
function encodeRecordRuns(records: readonly RecordRef[]): object[] {
  const runs: { group: string; keys: string[] }[] = [];
  for (const { group, key } of records) {
    if (runs.at(-1)?.group === group) runs.at(-1)!.keys.push(key);
    else runs.push({ group, keys: [key] });
  }
  return runs;
}

export function encodeListing({
  queue,
  state,
  after,
  reverse,
  limit,
  maxData,
  hasEntries,
}: Listing): string[] {
  let from: string | undefined;
  if (after && isOrderedByPriority(state))
    from = `(${encodeRank(after.priority)}${encodeAt(after.at)}${after.id}`;
  // These positions go on after the id, with a character that sorts before "!".
  else if (after) from = `(${encodeAt(after.at)}${after.id}${reverse ? '' : '!'}`;
  const input = {
    queue,
    state,
    from,
    reverse,
    hasEntries,
    limit: String(finite(limit)),
    maxData: finite(maxData),
  };
  return [JSON.stringify(input)];
}
