import { readMeta } from '../../job/meta-text.js';
import type { Store } from '../../store/contract.js';
import { idInSeries } from '../../support/ids.js';
import { hasChildren, isFailure, Journal, pagesTold, type ChildEnding, type StepState } from './records.js';

const CHILDREN_SHOWN = 20;

export type ChildState = 'open' | 'failed' | 'completed';

export interface StepInfo {
  name: string;
  kind: StepState['kind'];
  /** False while the job waits for it. */
  done: boolean;
  startedAt?: Date | undefined;
  endedAt?: Date | undefined;
  /** It is a `waitFor` whose signal has come, and the job has yet to go on. */
  signalled?: true | undefined;
  /** It is a `waitFor` that ended without a signal. */
  timedOut?: true | undefined;
  /** What `run` or `waitFor` gave. */
  value?: unknown;
  /** The end of a sleep or of a wait's timeout. */
  until?: Date | undefined;
  children?: {
    job: string;
    total: number;
    open: number;
    failed: number;
    /** A few, those that failed or have not ended first. */
    some: { id: string; state: ChildState }[];
  };
}

export async function describeSteps(store: Store, id: string): Promise<StepInfo[]> {
  if (!store.capabilities.includes('records')) return [];
  const { headers, groups } = await store.read({ headers: [id], groups: [{ group: id, prefix: '' }] });
  if (!headers[0]) return [];
  const { revivals = 0 } = readMeta(headers[0]).history ?? {};
  const journal = new Journal(id, groups[0]!);
  return journal.steps().map((step) => {
    const times = { startedAt: dateOf(step.at), endedAt: dateOf(step.doneAt) };
    const info = { name: step.name, kind: step.kind, done: step.done === true, ...times };
    if (!hasChildren(step)) {
      return {
        ...info,
        timedOut: (step.kind === 'waitFor' && step.done && !hasValue(step)) || undefined,
        signalled: (!step.done && journal.signal(step.name) && true) || undefined,
        value: 'value' in step ? step.value : undefined,
        until: 'until' in step ? dateOf(step.until) : undefined,
      };
    }
    const indexes = { failed: [] as number[], open: [] as number[], completed: [] as number[] };
    journal.endings(step).forEach((ending, index) => indexes[childState(ending)].push(index));
    const some = (['failed', 'open', 'completed'] as const)
      .flatMap((state) =>
        indexes[state]
          .slice(0, CHILDREN_SHOWN)
          .map((index) => ({ id: idInSeries(step.series, index), state })),
      )
      .slice(0, CHILDREN_SHOWN);
    const { open } = journal.tally(step.name);
    return {
      ...info,
      done: open === 0 || pagesTold(step, revivals) !== undefined,
      children: { job: step.job, total: step.count, open, failed: indexes.failed.length, some },
    };
  });
}

/** A signal always has one, though a process without the key only sees it sealed. */
function hasValue(step: object): boolean {
  return 'value' in step || 'sealedValue' in step;
}

export function childState(ending: ChildEnding | undefined): ChildState {
  return !ending ? 'open' : isFailure(ending) ? 'failed' : 'completed';
}

function dateOf(time: number | null | undefined): Date | undefined {
  return typeof time === 'number' ? new Date(time) : undefined;
}
