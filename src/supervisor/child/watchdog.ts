import { writeSync } from 'node:fs';
import type { MessagePort } from 'node:worker_threads';
import { killProcessGroup } from '../../support/process-groups.js';
import { ALARM_PIPE, type Alarm } from '../protocol.js';
import { monotonic, SharedStatus, type RunningTry } from './shared-status.js';

export interface WatchdogSettings {
  memory: SharedArrayBuffer;
  capacity: number;
  /** How often the worker beats. */
  interval: number;
  grace: number;
  maxBlocked: number;
}

/** The jobs of a batch that has a timeout. They are too many for the shared memory, which has the first at `index`. */
export interface StartedBatch {
  index: number;
  ids: string[];
}

const MISSED_BEATS = 2;

/** How long a worker without a parent has to put its jobs back by itself. */
const ORPHAN_TIME = 3000;

/** Runs in a thread of its own, and sees what a blocked worker cannot: itself, a passed deadline, a dead parent. */
export function watch(parent: number, worker: MessagePort): void {
  const loading = setInterval(() => process.ppid !== parent && killProcessGroup(process.pid), ORPHAN_TIME);
  worker.once('message', (settings: WatchdogSettings) => {
    clearInterval(loading);
    watchWorker(parent, worker, settings);
  });
}

function watchWorker(
  parent: number,
  worker: MessagePort,
  { memory, capacity, interval, grace, maxBlocked }: WatchdogSettings,
): void {
  const status = new SharedStatus(capacity, memory);
  const batches: string[][] = [];
  worker.on('message', ({ index, ids }: StartedBatch) => (batches[index] = ids));
  const jobsOf = ({ index, id }: RunningTry): string[] =>
    batches[index]?.[0] === id ? batches[index] : [id];
  let { lastBeat } = status;
  // Counted in checks rather than by a clock, so that time spent frozen or asleep does not count.
  let missed = 0;
  let orphanedFor = 0;

  setInterval(() => {
    missed = status.lastBeat === lastBeat ? missed + 1 : 0;
    lastBeat = status.lastBeat;
    const blockedFor = missed >= MISSED_BEATS ? missed * interval : 0;
    if (process.ppid !== parent) {
      orphanedFor += interval;
      if (blockedFor > 0 || orphanedFor > ORPHAN_TIME) killProcessGroup(process.pid);
      return;
    }

    const overdue = status.running(monotonic() - grace);
    if (blockedFor === 0 && overdue.length === 0) return;
    const running = status.running();
    // A job may only have been held up by another, unless it is alone or the event loop has turned since its deadline.
    const timedOut = overdue.filter(({ deadline }) => running.length === 1 || deadline <= lastBeat);
    if (blockedFor === 0 && timedOut.length === 0) return;
    const hangs =
      blockedFor > running.reduce((longest, { timeout }) => Math.max(longest, timeout), maxBlocked);
    raise({
      blockedFor,
      running: running.slice(0, 5).map(({ id }) => id),
      timedOut: timedOut.slice(0, 1000).flatMap(jobsOf),
      isPastTimeout: overdue.length > 0,
      hangs,
    });
  }, interval);
}

function raise(alarm: Alarm): void {
  try {
    writeSync(ALARM_PIPE, `${JSON.stringify(alarm)}\n`);
  } catch {
    // The parent is gone or not reading. The next check sees which.
  }
}
