import { itemsOf, type PushSettings } from '../../enqueue/prepare.js';
import type { ChildOptions, Settled, Step } from '../../job/context.js';
import { JobFailedError } from '../../job/errors.js';
import type { Job } from '../../job/job.js';
import { copyOfJson, toPlainJson } from '../../job/plain-json.js';
import { readSignal } from '../../job/signals.js';
import { isSnooze } from '../../job/snooze.js';
import { when, type When } from '../../support/duration.js';
import { idInSeries } from '../../support/ids.js';
import { object } from '../../support/options.js';
import { nextTurn, sleep } from '../../support/timers.js';
import { pushChildren, refuseChanges } from './push-children.js';
import { closedRecord, endingsRecord, isFailure, pagesTold, signalRecord, tallyRecord } from './records.js';
import type { ChildrenState, Journal } from './records.js';
import { checked, Paused, StepMistake, type Replay, type StepHost, type StepScope } from './replay.js';

/** In milliseconds. No timer is this short, so the first looks for a child's ending follow each other at once. */
const FIRST_PAUSE = 1 / 16;

const readWaitOptions = object({ timeout: when });

export function createStep(host: StepHost, replay: Replay, settings: PushSettings): Step {
  const timeOf = ({ delay, dueAt }: When): number => dueAt ?? (delay > 0 ? host.after(delay) : host.now());

  /** The records of a step whose only child has ended soon enough. */
  async function lingerForChild(
    name: string,
    key: string,
    hadFreeSlot: boolean,
  ): Promise<Journal | undefined> {
    if (replay.mayLingerFor <= FIRST_PAUSE || !(hadFreeSlot || host.lendSlot())) return undefined;
    const records = [tallyRecord(host.jobId, key), endingsRecord(host.jobId, key, 0)];
    for (let pause = FIRST_PAUSE; pause < replay.mayLingerFor; pause *= 2) {
      await (pause < 1 ? nextTurn() : sleep(pause));
      const journal = await host.readJournal(records);
      const { open, pages } = journal.tally(name);
      if (open === 0 && pages === 1 && journal.raw(records[1]!) && host.reclaimSlot()) return journal;
    }
    return undefined;
  }

  function settledChildren<Result>(
    kind: 'call' | 'all',
    name: string,
    job: Job,
    given: Iterable<unknown>,
    options?: ChildOptions,
  ): Promise<Settled<Result>[]> {
    // Copied now, since the handler may change them before the step has read its records.
    const items = checked(() =>
      Array.from(itemsOf(given, replay.where(name)), (item) => copyOfJson(item, settings.maxDataSize)),
    );
    // The step may never start.
    items.catch(() => {});
    return replay.enter(name, kind, async (scope) => {
      const { key, where, kept, keep } = scope as StepScope<ChildrenState>;
      const children = { job, items: await items, options };
      if (kept) await checked(() => refuseChanges(kept, children, where));
      // Asked first, since the child is likely to be given that slot.
      const hadFreeSlot = host.hasFreeSlot();
      const step =
        kept && kept.pushed === undefined
          ? kept
          : await pushChildren(host, settings, scope as StepScope<ChildrenState>, children);
      const lingers = !kept && children.items.length === 1;
      // After an error it pauses, since it may have lent its slot.
      const ended = lingers ? await lingerForChild(name, key, hadFreeSlot).catch(() => undefined) : undefined;
      const journal = ended ?? scope.journal;
      const told = pagesTold(step, host.revivals);
      const { open, pages } = kept || ended ? journal.tally(name) : { open: step.count, pages: 0 };
      if (told === undefined && open > 0) {
        const closed = closedRecord(host.jobId, key);
        return new Paused({ step: key, until: null, unchanged: { ...closed, expect: journal.raw(closed) } });
      }
      if (told === undefined) await keep({ ...step, done: true, told: { pages, revivals: host.revivals } });
      return journal.endings(step, told).map((ending, index): Settled<Result> => {
        if (!isFailure(ending)) return { status: 'fulfilled', value: ending?.value as Result };
        const id = idInSeries(step.series, index);
        return { status: 'rejected', reason: new JobFailedError(`${where}: ${step.job} ${id}`, id, ending) };
      });
    });
  }

  const step: Step = {
    run: <Result>(name: string, work: () => Result | Promise<Result>) =>
      replay.enter(name, 'run', async ({ where, kept, keep }) => {
        if (kept) return kept.value as Result;
        if (typeof work !== 'function')
          throw new StepMistake(`${where}: the work is not a function. Write step.run(name, () => …).`);
        const result = await replay.work(name, work);
        // Kept as the step's result, it would have the next pass skip the work.
        if (isSnooze(result))
          throw new StepMistake(
            `${where} returned a snooze. Return that from the handler, outside any step.`,
          );
        const value =
          result === undefined
            ? undefined
            : (await checked(() => toPlainJson(result, settings.maxDataSize, `${where}: result`))).value;
        await keep({ value, done: true });
        return value as Result;
      }),

    sleep: (name, wait) =>
      replay.enter(name, 'sleep', async ({ where, key, kept, keep }) => {
        const step =
          kept ?? (await keep({ until: timeOf(await checked(() => when(wait, `${where}: the wait`))) }));
        if (step.until > host.now()) return new Paused({ step: key, until: step.until });
        if (!step.done) await keep({ ...step, done: true });
        return undefined;
      }),

    waitFor: <Value>(name: string, options: object = {}) =>
      replay.enter(name, 'waitFor', async ({ where, key, journal, kept, keep }) => {
        const schema = await checked(() => host.signalSchema(name));
        // What is kept is the value as it was sent, since the schema's output need not be JSON.
        const output = (value: unknown): Promise<Value> =>
          checked(() =>
            schema && value !== undefined ? readSignal(schema, value, where) : value,
          ) as Promise<Value>;
        if (kept?.done) return output(kept.value);
        const { timeout } = await checked(() => readWaitOptions(options, `${where}:`));
        const { until } = kept ?? (await keep({ until: timeout ? timeOf(timeout) : null }));
        const isOver = until !== null && until <= host.now();
        // The journal is as old as this pass, and a signal may have come during an earlier step.
        const sent = journal.signal(name) ?? (isOver ? await replay.latestSignal(name) : undefined);
        const signal = sent && sent.at <= (until ?? Infinity) ? sent : undefined;
        if (!sent && !isOver) {
          return new Paused({
            step: key,
            until,
            unchanged: { ...signalRecord(host.jobId, key), expect: null },
          });
        }
        // Kept even on a timeout, so that a signal that comes later does not change the past.
        await keep({ until, value: signal?.value, done: true });
        return output(signal?.value);
      }),

    call: async <Result>(name: string, job: Job, ...[data, options]: [unknown?, ChildOptions?]) =>
      valuesOf(await settledChildren<Result>('call', name, job, [data], options))[0]!,

    all: async (name, job, items, options) =>
      valuesOf(await settledChildren('all', name, job, items, options)),

    allSettled: (name, job, items, options) => settledChildren('all', name, job, items, options),
  };
  const watched = Object.entries(step).map(
    ([kind, start]: [string, (...rest: unknown[]) => Promise<unknown>]) => [
      kind,
      (name: string, ...rest: unknown[]) => replay.watched(name, start(name, ...rest)),
    ],
  );
  return Object.fromEntries(watched) as Step;
}

function valuesOf<Result>(outcomes: Settled<Result>[]): Result[] {
  return outcomes.map((outcome) => {
    if (outcome.status === 'rejected') throw outcome.reason;
    return outcome.value;
  });
}
