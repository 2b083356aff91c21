import { commitPlan } from '../lifecycle/draft.js';
import type { Store } from '../store/contract.js';
import { newId } from '../support/ids.js';
import type { Grant } from './gates.js';
import { RateWindow, windowRecord } from './rate-window.js';
import { windowOf, type RateRule } from './rules.js';

export interface Admission {
  /** For each rule: null if its job may start now, else when to ask again. */
  retryAt: (number | null)[];
  /** To be confirmed once the jobs have started. */
  grants: Grant[];
}

/** Asks the rate windows for one start under each rule, in one write. */
export function admit(store: Store, rules: readonly RateRule[]): Promise<Admission> {
  const id = newId();
  const names = [...new Set(rules.map(({ lane }) => windowOf(lane)!))];
  return commitPlan(store, (reading) => {
    const stored = names.map((name) => reading.record(windowRecord(name)));
    return (draft) => {
      const windows = new Map(
        names.map((name, index) => [name, new RateWindow(name, stored[index]!(), reading.now)]),
      );
      const refused = new Map<RateWindow, number>();
      const granted = new Set<string>();
      const retryAt = rules.map((rule) => {
        const window = windows.get(windowOf(rule.lane)!)!;
        if (window.grant(id, rule)) {
          granted.add(rule.lane);
          return null;
        }
        const ahead = refused.get(window) ?? 0;
        refused.set(window, ahead + 1);
        return window.opening(rule, ahead);
      });
      for (const window of windows.values()) draft.write(window.change());
      return { retryAt, grants: [...granted].map((lane) => ({ id, lane })) };
    };
  });
}
