import { updateRecord } from '../../lifecycle/plans.js';
import type { Store } from '../../store/contract.js';
import type { RecordRef } from '../../store/records.js';

/** What every worker has to know before it takes a job. A take is refused if the worker's copy is out of date. */
export interface Control {
  paused: string[];
  /** Running jobs may be cancelled until this time, so workers keep checking which jobs they still hold. */
  cancelsUntil?: number | undefined;
}

/** Each change of the record costs every worker a take, so the cancels of this long share one. */
const CANCELS_ANNOUNCED_FOR = 3000;

export const CONTROL_RECORD: RecordRef = { group: '$queues', key: 'control' };

export function parseControl(stored: string | null): Control {
  return stored ? (JSON.parse(stored) as Control) : { paused: [] };
}

export async function readControl(store: Store): Promise<Control> {
  return parseControl((await store.read({ records: [CONTROL_RECORD] })).records[0]!);
}

function changeControl(store: Store, change: (control: Control, now: number) => Control): Promise<void> {
  const changed = (stored: string | null, now: number): { value: string | null } => {
    const { paused, cancelsUntil } = change(parseControl(stored), now);
    return { value: paused.length === 0 && !cancelsUntil ? null : JSON.stringify({ paused, cancelsUntil }) };
  };
  return updateRecord(store, CONTROL_RECORD, changed, true);
}

/** For after a running job has been cancelled. */
export function announceCancel(store: Store): Promise<void> {
  return changeControl(store, (control, now) =>
    now < (control.cancelsUntil ?? 0) ? control : { ...control, cancelsUntil: now + CANCELS_ANNOUNCED_FOR },
  );
}

export function setPaused(store: Store, queue: string, isPaused: boolean): Promise<void> {
  return changeControl(store, (control) => ({
    ...control,
    paused: [...control.paused.filter((name) => name !== queue), ...(isPaused ? [queue] : [])],
  }));
}
