import { watch, type FSWatcher } from 'node:fs';

/**
 * Pauses between looks, from a write to the log until all is quiet again. They start short, because
 * a commit shows only a moment after it is written.
 */
const PAUSES = [1, 2, 4, 8, 15, 15, 250];
/** Where looks stay while other connections keep writing, or where the log cannot be watched. */
const BUSY_STEP = 4;

export interface Source {
  /** Changes when another connection has committed. */
  dataVersion(): number;
  logPath(): string;
}

/**
 * Calls `wake` when another connection has committed. Looking every few milliseconds would keep an
 * idle process busy, and so would an event for each write of a busy one, so the two take turns.
 */
export function watchChanges(source: () => Source, wake: () => void): () => void {
  let seen: number | undefined;
  let watcher: FSWatcher | undefined;
  let timer: NodeJS.Timeout | undefined;

  function stop(): void {
    clearTimeout(timer);
    watcher?.close();
    watcher = undefined;
  }

  function goTo(step: number): void {
    if (step <= BUSY_STEP) stop();
    timer = setTimeout(look, PAUSES[step], step).unref();
  }

  function look(step: number): void {
    const previous = seen;
    let next = BUSY_STEP;
    try {
      seen = source().dataVersion();
      if (seen === previous) {
        const restart = (): void => goTo(0);
        if (step === BUSY_STEP)
          watcher = watch(source().logPath(), { persistent: false }, restart).on('error', restart);
        next = Math.min(step + 1, PAUSES.length - 1);
      }
    } catch {
      // There may be no log, and the worker's own calls report anything worse.
    }
    goTo(next);
    if (seen !== previous) wake();
  }

  goTo(0);
  return stop;
}
