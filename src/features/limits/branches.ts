// Several lanes can wait for one narrow limit, such as a region's. There each fair key takes its turns as a branch:
// a family for that limit alone. A lane's first job joins it with a start that its own family has given. The jobs
// behind are guests, and are charged to their family only where they kept others from a slot or a wide limit.
import { wideRules, type Rule } from '../../job/limits.js';
import type { Candidate, Place } from './lineup.js';
import type { Room } from './room.js';
import type { Survey } from './survey.js';
import { lineOf, type Waiter } from './waiter.js';

/** What one round has seen that decides who is in a branch. */
export class Branches {
  readonly #survey: Survey;
  readonly #room: Room;
  /** By line, the last lane that was put there. */
  readonly #lanes = new Map<string, string>();
  /** How many places the round did not come to, and the limits common to them all. */
  #unserved = 0;
  #commonToUnserved: readonly Rule[] | undefined;

  constructor(survey: Survey, room: Room) {
    this.#survey = survey;
    this.#room = room;
  }

  noteInLine(line: string, lane: string): void {
    this.#lanes.set(line, lane);
  }

  noteUnserved({ holds }: Place): void {
    this.#unserved++;
    if (this.#commonToUnserved?.length === 0) return;
    const rules = typeof holds === 'object' ? holds.rules : [];
    this.#commonToUnserved = this.#commonToUnserved?.filter(({ key }) => hasKey(rules, key)) ?? rules;
  }

  /** For a job that the limit holds back. It joins no branch twice, or it could go to and fro between two. */
  isToJoin(waiter: Waiter, rule: Rule): boolean {
    const { lane, fair } = waiter;
    if (!rule.isNarrow || fair!.branches?.includes(rule.key)) return false;
    const line = lineOf(rule, waiter);
    const listed = this.#survey.lines.get(line)?.waiters ?? [];
    return (this.#lanes.get(line) ?? lane) !== lane || listed.some((other) => other.lane !== lane);
  }

  /**
   * For a guest, at the round's end. It has kept nobody from a slot if there are enough left for the next round. Jobs of
   * the branch's own limit do not count, since its turns are fair to them.
   */
  hasKeptOthersWaiting({ first, rules, family }: Candidate, freeSlots: number): boolean {
    const branch = family!.branch;
    if (branch === undefined || this.#room.refusalOf(first, wideRules(rules))) return true;
    return this.#unserved > freeSlots && !hasKey(this.#commonToUnserved!, branch);
  }
}

function hasKey(rules: readonly Rule[], key: string): boolean {
  return rules.some((rule) => rule.key === key);
}
