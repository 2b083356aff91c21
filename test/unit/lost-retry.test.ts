import { expect, test } from 'vitest';
import { LEASE_LAPSED, moveFor } from '../../src/lifecycle/machine.js';
import { clockAt } from '../../src/lifecycle/move.js';

function historyAfterFailedTry(start?: { at: number }) {
  const job = { id: 'a', state: 'running', attempts: 2, at: 0, dueAt: 0 };
  const rules = { tries: 3, retryFor: undefined, pauseAfter: () => 0 };
  const event = { type: 'tryFailed', failure: LEASE_LAPSED, attempt: 1, startedAt: start?.at, rules };
  const subject = { job, meta: { history: { mayStillRun: true } }, start };
  return moveFor(subject, event, clockAt(10)).transition.set.meta.history;
}

test('a retry whose worker died at its take still waits for its cancelled handler', () => {
  expect(historyAfterFailedTry().mayStillRun).toBe(true);
});

test('a retry that has started no longer does', () => {
  expect(historyAfterFailedTry({ at: 5 }).mayStillRun).toBeUndefined();
});
