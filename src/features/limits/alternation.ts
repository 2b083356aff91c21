// A fair key's next turn is at the back of the queue, and so behind any backlog of jobs without `fair`. Where both kinds
// wait for the same slots or limit, a start of one of those jobs therefore brings the next turn forward.
import type { Rule } from '../../job/limits.js';
import type { Place } from './lineup.js';
import type { Usage } from './usage.js';
import { isShared } from './waiter.js';

/** A worker's last start among the equals of a turn that waits for a slot. The other kind of job gets the next. */
export type Side = Pick<Place, 'queueIndex' | 'priority' | 'isTurn'> | undefined;

/** The order in which one round visits its places. */
export class Alternation {
  readonly #places: readonly Place[];
  readonly #turns: readonly Place[];
  readonly #usage: Usage;
  /** By shared limit, the last of the turns that needs it. */
  readonly #lastTurns = new Map<string, number>();
  /** By shared limit, whether its room last went to a fair job in this round. */
  readonly #wentToFair = new Map<string, boolean>();
  readonly #before: Side;
  #visited = 0;
  #lastStart: Place | undefined;
  #unserved: Place | undefined;

  constructor(places: readonly Place[], usage: Usage, before: Side) {
    this.#places = places;
    this.#turns = places.filter(({ isTurn }) => isTurn);
    this.#usage = usage;
    this.#before = before;
    if (this.#turns.length === places.length) return;
    for (const [index, turn] of this.#turns.entries())
      for (const rule of sharedRules(turn)) this.#lastTurns.set(limitAt(rule, turn), index);
  }

  /** For the worker's next round. Jobs of another queue or priority do not change whose slot is next. */
  get next(): Side {
    const last = this.#lastStart;
    if (!last) return undefined;
    const { queueIndex, priority, isTurn } = last;
    if (areEquals(last, this.#unserved)) return { queueIndex, priority, isTurn };
    return areEquals(last, this.#before) ? undefined : this.#before;
  }

  /** Turns keep their order among themselves, and so do the other places. */
  visitAll(visit: (place: Place) => void, hasSlot: () => boolean): void {
    for (const place of this.#places) {
      while (!place.isTurn && this.#givesWay(place, hasSlot())) visit(this.#turns[this.#visited++]!);
      if (!place.isTurn) visit(place);
      else if (place === this.#turns[this.#visited]) visit(this.#turns[this.#visited++]!);
    }
  }

  noteStart(place: Place): void {
    this.#lastStart = place;
    this.#noteRoom(place);
  }

  /** The job could start, and is left in view. */
  noteOffer(place: Place, isWanted: boolean): void {
    if (place.isTurn && isWanted) this.#unserved ??= place;
    this.#noteRoom(place);
  }

  #noteRoom(place: Place): void {
    if (this.#lastTurns.size > 0)
      for (const { key } of sharedRules(place)) this.#wentToFair.set(key, place.isTurn);
  }

  #givesWay(place: Place, hasSlot: boolean): boolean {
    const turn = this.#turns[this.#visited];
    if (!turn || place.holds === 'end' || !areEquals(place, turn)) return false;
    const last = areEquals(place, this.#lastStart) ? this.#lastStart : this.#before;
    const isOwed = areEquals(place, last) && !last!.isTurn && hasSlot && !this.#unserved;
    // A light key's start can lie behind the end of what was read. The round then ends there, and the next reads further.
    if (turn.holds === 'end') return isOwed && areEquals(turn, this.#turns[this.#visited + 1]);
    if (isOwed) return true;
    return sharedRules(place).some(
      (rule) =>
        (this.#lastTurns.get(limitAt(rule, place)) ?? -1) >= this.#visited &&
        !(this.#wentToFair.get(rule.key) ?? this.#usage.of(rule).wentToFair),
    );
  }
}

function sharedRules({ holds }: Place): readonly Rule[] {
  return typeof holds === 'object' ? holds.rules.filter(isShared) : [];
}

function limitAt({ key }: Rule, { queueIndex, priority }: Place): string {
  return `${key} ${queueIndex} ${priority}`;
}

function areEquals(a: Place, b: Side): boolean {
  return a.queueIndex === b?.queueIndex && a.priority === b.priority;
}
