import { commitPlan } from '../lifecycle/draft.js';
import type { Store } from '../store/contract.js';
import { newId } from '../support/ids.js';
import type { Grant } from './gates.js';
import { askingTime, RateWindow, windowRecord } from './rate-window.js';
import { windowOf, type RateRule } from './rules.js';

export interface Admission {
  /** For each rule: null if its job may start, else when to ask again. */
  retryAt: (number | null)[];
  /** None of them may start before this time of `performance.now()`. */
  startAt: number;
  /** To be confirmed once the jobs have started. */
  grants: Grant[];
}

/** Asks the rate windows for one start under each rule, now or within `lead`, in one write. */
export function admit(store: Store, rules: readonly RateRule[], lead: number): Promise<Admission> {
  const id = newId();
  const names = [...new Set(rules.map(({ lane }) => windowOf(lane)!))];
  return commitPlan(store, (reading) => {
    const stored = names.map((name) => reading.record(windowRecord(name)));
    return (draft) => {
      const { now } = reading;
      const readAt = performance.now();
      const windows = new Map(
        names.map((name, index) => [name, new RateWindow(name, stored[index]!(), now)]),
      );
      const refused = new Map<RateWindow, number>();
      const granted = new Set<string>();
      let wait = 0;
      const retryAt = rules.map((rule) => {
        const window = windows.get(windowOf(rule.lane)!)!;
        const opening = window.opening(rule, 0);
        if (askingTime(opening, rule, lead) <= now) {
          window.grant(id, rule);
          granted.add(rule.lane);
          wait = Math.max(wait, opening - now);
          return null;
        }
        const ahead = refused.get(window) ?? 0;
        refused.set(window, ahead + 1);
        return askingTime(window.opening(rule, ahead), rule, lead);
      });
      for (const window of windows.values()) draft.write(window.change());
      return { retryAt, startAt: readAt + wait, grants: [...granted].map((lane) => ({ id, lane })) };
    };
  });
}
