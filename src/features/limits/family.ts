// A fair key can have a lane for each of its users or batch keys. Those lanes are a family, and take their turns as
// one: the first job of one lane leads, and stands at the family's turn. The other lanes wait in the family's line.
import type { Turn } from '../../job/limits.js';
import type { LaneTurns, Reached, Turns } from './turns.js';
import type { Waiter } from './waiter.js';

/** The turns of a family during one round. */
export class Family {
  readonly line: string;
  /** For a branch, the key of its limit. */
  readonly branch: string | undefined;
  hasLeader = false;
  readonly #turns: LaneTurns;
  readonly #records: Turns;
  #starts = 0;
  #lastStarted: Waiter | undefined;

  constructor(line: string, branch: string | undefined, turns: LaneTurns, records: Turns) {
    this.line = line;
    this.branch = branch;
    this.#turns = turns;
    this.#records = records;
  }

  /** Gives the job the next start. If a narrow limit holds it back, it keeps that start as a turn of its own. */
  giveStart(waiter: Waiter, reached: Reached): Turn {
    this.#lastStarted = waiter;
    return { ...this.#turns.turnFor(waiter, this.#starts++, reached), credit: 1 };
  }

  lead(waiter: Waiter, reached: Reached): Turn {
    const turn = this.#turns.turnFor(waiter, this.#starts, reached);
    this.hasLeader = true;
    this.#records.keepLead(this.line, { at: turn.at, credit: turn.credit, lane: waiter.lane });
    return turn;
  }

  /** With no job left to lead, the turn is kept for the lanes that this round has not seen. */
  end(reached: Reached): void {
    if (this.hasLeader || !this.#lastStarted) return;
    const { at, credit } = this.#turns.turnFor(this.#lastStarted, this.#starts, reached);
    this.#records.keepLead(this.line, { at, credit });
  }
}
