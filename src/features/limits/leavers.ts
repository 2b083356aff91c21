import type { Rule } from '../../job/limits.js';
import type { Move } from '../../lifecycle/move.js';
import type { Plan } from '../../store/contract.js';
import type { JobHeader } from '../../store/jobs.js';
import { groupBy } from '../../support/collections.js';
import { handlerToken, runningHandlers } from '../control/cancelled-handlers.js';
import type { Permits, PermitTable } from './permits.js';
import { isRate } from './usage.js';
import { staysInOrder, type Waiter } from './waiter.js';

export type List = 'lane' | 'line';

/** The jobs whose moves in a round's batch free a permit or leave a lane. */
export class Leavers {
  /** As they were before. */
  readonly waiters: readonly Waiter[];
  readonly #moves: readonly Move[];
  readonly #listed: Record<List, Map<string | null, Waiter[]>>;

  constructor(moves: readonly Move[], waiterOf: (move: Move) => Waiter) {
    this.#moves = moves;
    this.waiters = moves.map(waiterOf);
    const listed = this.waiters.filter(({ job }) => job.state !== 'running');
    this.#listed = {
      lane: groupBy(listed, ({ job }) => job.lane),
      line: groupBy(listed, ({ job }) => job.line),
    };
  }

  /** Those in a lane or line are read with it, and do not count. */
  countIn(list: List, name: string): number {
    return this.#listed[list].get(name)?.length ?? 0;
  }

  /** Answers with the keys whose holders have to be checked. */
  freePermits(table: PermitTable): Set<Permits> {
    const inDoubt = new Set<Permits>();
    this.waiters.forEach((leaver, index) => {
      const { id, worker } = leaver.job;
      for (const rule of leaver.rules) {
        if (isRate(rule)) continue;
        const permits = table.of(rule.key);
        if (freesPermit(this.#moves[index]!, leaver, rule) && permits.holders.get(id) === worker)
          permits.holders.delete(id);
        else inDoubt.add(permits);
      }
    });
    return inDoubt;
  }

  /** Of these holders of permits, those that no longer run once the moves have applied. */
  *notRunning(ids: readonly string[], headers: readonly (JobHeader | null)[]): Plan<Set<string>> {
    const freeing = this.#moves.filter((move, index) => freesPermit(move, this.waiters[index]!));
    const freed = new Set(freeing.map(({ job }) => `${job.id} ${job.token}`));
    const ended = new Set(
      this.#moves.flatMap(({ job, event }) =>
        event.type === 'handlerEnded' ? `${job.id} ${handlerToken(job)}` : [],
      ),
    );
    const gone = new Set(
      ids.filter(
        (id, index) => headers[index]?.state !== 'running' || freed.has(`${id} ${headers[index].token}`),
      ),
    );
    for (const [id, { token }] of yield* runningHandlers([...gone]))
      if (!ended.has(`${id} ${token}`)) gone.delete(id);
    return gone;
  }
}

/** A cancelled handler keeps its permits until it has ended. An ordered job keeps its key's until it is back in its lane. */
function freesPermit(move: Move, { lane }: Waiter, rule?: Rule): boolean {
  const { job, event } = move;
  if (job.state !== 'running' || event.type === 'cancelled' || event.type === 'handlerEnded') return false;
  if (event.type === 'givenBack' && event.waitsForHandler) return false;
  return !staysInOrder(move) || (rule !== undefined && rule.key !== lane);
}
