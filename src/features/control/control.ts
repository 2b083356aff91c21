import { UNREADABLE_FOR } from '../../job/unreadable.js';
import { updateRecord } from '../../lifecycle/plans.js';
import type { Store } from '../../store/contract.js';
import type { RecordRef } from '../../store/records.js';

/** What every worker has to know before it takes a job. A take is refused if the worker's copy is out of date. */
export interface Control {
  paused: string[];
  /** When queues were last resumed. The time that a job stays unreadable counts from then at the earliest. */
  resumed?: [queue: string, at: number][] | undefined;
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
    const control = change(parseControl(stored), now);
    const isEmpty = control.paused.length === 0 && !control.resumed && !control.cancelsUntil;
    return { value: isEmpty ? null : JSON.stringify(control) };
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
  return changeControl(store, (control, now) => {
    if (control.paused.includes(queue) === isPaused) return control;
    if (isPaused) return { ...control, paused: [...control.paused, queue] };
    const others = control.resumed?.filter(([name, at]) => name !== queue && now - at < UNREADABLE_FOR);
    const paused = control.paused.filter((name) => name !== queue);
    return { ...control, paused, resumed: [...(others ?? []), [queue, now]] };
  });
}
