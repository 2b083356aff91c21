import { writeSync } from 'node:fs';
import type { MessagePort } from 'node:worker_threads';
import { killProcessGroup } from '../../support/process-groups.js';
import { ALARM_PIPE, type Alarm } from '../protocol.js';
import { monotonic, SharedStatus } from './shared-status.js';

export interface WatchdogSettings {
  memory: SharedArrayBuffer;
  capacity: number;
  /** How often the worker beats. */
  interval: number;
  grace: number;
  maxBlocked: number;
}

const MISSED_BEATS = 2;

/** How long a worker without a parent has to put its jobs back by itself. */
const ORPHAN_TIME = 3000;

/** Runs in a thread of its own, and sees what a blocked worker cannot: itself, a passed deadline, a dead parent. */
export function watch(parent: number, worker: MessagePort): void {
  const loading = setInterval(() => process.ppid !== parent && killProcessGroup(process.pid), ORPHAN_TIME);
  worker.once('message', (settings: WatchdogSettings) => {
    clearInterval(loading);
    watchWorker(parent, settings);
  });
}

function watchWorker(
  parent: number,
  { memory, capacity, interval, grace, maxBlocked }: WatchdogSettings,
): void {
  const status = new SharedStatus(capacity, memory);
  let lastHeartbeats = status.heartbeats;
  // Counted in checks rather than by a clock, so that time spent frozen or asleep does not count.
  let missed = 0;
  let orphanedFor = 0;

  setInterval(() => {
    missed = status.heartbeats === lastHeartbeats ? missed + 1 : 0;
    lastHeartbeats = status.heartbeats;
    const blockedFor = missed >= MISSED_BEATS ? missed * interval : 0;
    if (process.ppid !== parent) {
      orphanedFor += interval;
      if (blockedFor > 0 || orphanedFor > ORPHAN_TIME) killProcessGroup(process.pid);
      return;
    }

    const overdue = status.running(monotonic() - grace).map(({ id }) => id);
    if (blockedFor === 0 && overdue.length === 0) return;
    const running = status.running();
    const hangs =
      blockedFor > running.reduce((longest, { timeout }) => Math.max(longest, timeout), maxBlocked);
    raise({
      blockedFor,
      running: running.slice(0, 5).map(({ id }) => id),
      overdue: overdue.slice(0, 1000),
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
