import { dueAtOf, type Rule } from '../../job/limits.js';
import { isInOldLane, type Waiter } from './waiter.js';

/** Jobs that start together, as one start for their limits. Most jobs are a group by themselves. */
export interface Group {
  first: Waiter;
  others: Waiter[];
  /** The first job's, with the costs of all. */
  rules: readonly Rule[];
  /** A batch that has room for more waits until then. */
  fillsUntil: number | undefined;
}

export function alone(first: Waiter): Group {
  return { first, others: [], rules: first.rules, fillsUntil: undefined };
}

/** Packs the jobs of a lane into batches, in order. A batch is full at its size, or when no more cost fits a limit. */
export function pack(
  waiters: readonly Waiter[],
  now: number,
  runsAlone: (waiter: Waiter) => boolean,
): Group[] {
  const groups: Group[] = [];
  let open: Group | undefined;
  for (const waiter of waiters) {
    const dueAt = dueAtOf(waiter.job, waiter);
    if (!waiter.batch || dueAt > now || isInOldLane(waiter) || runsAlone(waiter)) {
      groups.push(alone(waiter));
      continue;
    }
    const rules = open && !isStricter(waiter.rules, open.rules) && withCosts(open.rules, waiter.rules);
    if (open && rules) Object.assign(open, { rules }).others.push(waiter);
    else {
      if (open) open.fillsUntil = undefined;
      groups.push((open = alone(waiter)));
    }
    open.fillsUntil = Math.min(open.fillsUntil ?? Infinity, dueAt + (waiter.batch.wait ?? 0));
    if (open.others.length + 1 < waiter.batch.size) continue;
    open.fillsUntil = undefined;
    open = undefined;
  }
  return groups;
}

/** A batch goes by its first job's `max`, so a job with a lower one has to begin the next. */
function isStricter(rules: readonly Rule[], than: readonly Rule[]): boolean {
  return rules.some(({ key, max }) => than.some((rule) => rule.key === key && rule.max > max));
}

function withCosts(rules: readonly Rule[], added: readonly Rule[]): readonly Rule[] | undefined {
  if (rules.every(({ cost }) => cost === undefined)) return rules;
  const sums = rules.map((rule) => {
    const more = added.find(({ key }) => key === rule.key)?.cost ?? 1;
    return rule.cost === undefined ? rule : { ...rule, cost: rule.cost + more };
  });
  return sums.every(({ cost = 1, max }) => cost <= max) ? sums : undefined;
}
