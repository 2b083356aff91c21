import { dueSince } from '../../job/limits.js';
import { readMeta } from '../../job/meta-text.js';
import { JOB_STATES, type JobState } from '../../job/queue.js';
import type { Store } from '../../store/contract.js';
import { comparePositions, isOrderedByPriority, NEVER, STORED_STATES } from '../../store/jobs.js';
import type { ListedJob, Position, StoredState } from '../../store/jobs.js';
import { refuse, type Reader } from '../../support/options.js';
import { isJustReleased } from './bottleneck.js';
import { isInternalQueue } from './filter.js';

/** A part of the list of all jobs: those in stored states of one order that show as one public state. */
interface Section {
  shows: JobState;
  stored: StoredState[];
  /** Only jobs whose `at` has, or has not, come. */
  come?: boolean;
}

const SECTIONS: readonly Section[] = [
  { shows: 'pending', stored: ['pending', 'limited'] },
  { shows: 'pending', stored: ['delayed'], come: true },
  { shows: 'delayed', stored: ['delayed'], come: false },
  { shows: 'waiting', stored: ['parked'] },
  { shows: 'waiting', stored: ['waiting'] },
  { shows: 'running', stored: ['running'] },
  { shows: 'failed', stored: ['failed'] },
  { shows: 'cancelled', stored: ['cancelled'], come: false },
  { shows: 'completed', stored: ['completed'], come: false },
];

/** Where a job stood when it was listed. A page can go on from there even once the job is gone. */
export interface ListPlace extends Position {
  state: StoredState;
}

/** It has an underscore, which no id has. */
export function cursorOf({ state, priority, at, id }: ListPlace): string {
  return [state, priority, at, id].join('_');
}

export const readCursor: Reader<ListPlace> = (value, where) => {
  const [, name, priority, at, id] =
    /^([a-z]+)_(-?\d{1,7})_(-?\d{1,15})_([!-~]{1,64})$/.exec(String(value)) ?? [];
  const state = STORED_STATES.find((known) => known === name);
  return state && id
    ? { state, priority: Number(priority), at: Number(at), id }
    : refuse(where, value, 'Start again from the first page.');
};

export interface Page {
  queue?: string | undefined;
  state?: JobState | undefined;
  after?: ListPlace | undefined;
  /** Latest first, within each state. */
  reverse?: boolean | undefined;
  limit: number;
  maxData: number;
}

export async function queueNames(store: Store): Promise<string[]> {
  return (await store.queues()).filter((name) => !isInternalQueue(name)).sort();
}

function sectionOf({ state, at }: ListPlace, now: number): number {
  return SECTIONS.findIndex(
    ({ stored, come }) => stored.includes(state) && (come === undefined || come === at <= now),
  );
}

/** Compares two places as `listJobs` orders them. */
export function listOrder(now: number, reverse: boolean): (a: ListPlace, b: ListPlace) => number {
  return (a, b) =>
    sectionOf(a, now) - sectionOf(b, now) ||
    comparePositions(a, b, isOrderedByPriority(a.state)) * (reverse ? -1 : 1);
}

/** By state, and within a state in the order that the jobs will run or have ended. */
export async function listJobs(store: Store, page: Page): Promise<{ jobs: ListedJob[]; now: number }> {
  const { after, reverse = false, limit, maxData } = page;
  const [{ now }, queues] = await Promise.all([
    store.read({}),
    page.queue === undefined ? queueNames(store) : [page.queue],
  ]);
  const states = page.state ? [page.state] : JOB_STATES;
  const sections = SECTIONS.filter(({ shows }) => states.includes(shows));
  const holds = (section: Section, place: ListPlace): boolean => section === SECTIONS[sectionOf(place, now)];
  const first = Math.max(0, after ? sections.findIndex((section) => holds(section, after)) : 0);

  const jobs: ListedJob[] = [];
  for (const section of sections.slice(first)) {
    if (jobs.length >= limit) break;
    const { stored, come } = section;
    // Where the section starts in the middle of its stored state, the listing starts at the present.
    const present = come === reverse ? { priority: 0, at: now, id: '~' } : undefined;
    const listing = {
      after: after && holds(section, after) ? after : present,
      reverse,
      limit: limit - jobs.length,
      maxData,
    };
    const lists = queues.flatMap((queue) => stored.map((state) => store.list({ ...listing, queue, state })));
    const found = (await Promise.all(lists)).flat();
    const inSection = found.filter((job) => holds(section, job));
    jobs.push(...inSection.sort(listOrder(now, reverse)).slice(0, listing.limit));
  }
  return { jobs, now };
}

const PRIORITIES_LOOKED_AT = 10;

/** Since when the job that has waited longest for one of the queue's workers has been due, or null if none waits. */
export async function oldestDue(store: Store, queue: string, now: number): Promise<number | null> {
  const first = async (state: StoredState, after?: Position): Promise<ListedJob | undefined> =>
    (await store.list({ queue, state, after, limit: 1, maxData: 0 }))[0];
  // Only a take makes these pending, and workers that are all busy do not take.
  let oldest = Math.min((await first('delayed'))?.at ?? NEVER, (await first('waiting'))?.at ?? NEVER);
  for (const state of ['pending', 'limited'] as const) {
    let job = await first(state);
    for (let looked = 0; job && looked < PRIORITIES_LOOKED_AT; looked++) {
      if (!(await isJustReleased(store, job))) oldest = Math.min(oldest, dueSince(job, readMeta(job).limits));
      job = await first(state, { priority: job.priority, at: NEVER, id: '~' });
    }
  }
  return oldest <= now ? oldest : null;
}
