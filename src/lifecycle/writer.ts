import { readMeta, writeMeta } from '../job/meta-text.js';
import type { Exchange, Exchanged, Plan, Store, Take } from '../store/contract.js';
import type { JobHeader } from '../store/jobs.js';
import { StoreUnavailableError } from '../support/errors.js';
import { Batch, type Feature, type Trace } from './batch.js';
import type { JobEvent } from './events.js';
import { moveFor } from './machine.js';
import { clockAt, type Move } from './move.js';
import { restartIf, runPlan, stepAside } from './plans.js';
import { ReadAhead } from './read-ahead.js';

/** How long `apply` waits for a job that a transaction has locked. */
const LONGEST_WAIT = 30_000;
const MOST_TRIES = 3;

/**
 * Called once a batch has its locks, which may have taken long. It answers with the batch as it is by then, or with
 * undefined if nothing has come up. Further moves have to `fit`, which is to need no other lock.
 */
export type TopUp = (fit: (moves: readonly Move[]) => boolean) => Pick<Batch, 'moves' | 'take'> | undefined;

/** The one way in which moves reach the store: a batch at a time, with what features add, and with the next take. */
export class Writer {
  /** How many of its batches hold a lock, or wait for one. */
  locking = 0;
  readonly #store: Store;
  readonly #features: readonly Feature[];
  readonly #readAhead = new ReadAhead();

  /** Each feature sees what those before it have added. */
  constructor(store: Store, features: readonly Feature[]) {
    this.#store = store;
    this.#features = features;
  }

  /** Writes one batch, and sets each move's `status` even if the call rejects. No job may have two moves. */
  async write(moves: readonly Move[], take?: Take, topUp?: TopUp): Promise<Exchanged> {
    let batch = new Batch(moves, take);
    const locks = this.#locksFor(batch);
    const plan = (): Plan<Exchange> => this.#plan((batch = new Batch(moves, take, locks)));
    const hasGrown = (): boolean => {
      const grown = locks?.length ? topUp?.((more) => this.#needsOnly(locks, more)) : undefined;
      if (grown) ({ moves, take } = grown);
      return grown !== undefined;
    };
    let exchanged: Exchanged;
    try {
      exchanged = await (locks
        ? this.#run(locks, () => restartIf(hasGrown, plan))
        : this.#store.exchange(batch.toExchange()));
    } catch (error) {
      if (!(error instanceof StoreUnavailableError)) return this.#writeInParts(moves, take, error);
      for (const feature of this.#features) feature.unanswered?.(batch);
      for (const move of moves) move.isInDoubt = true;
      throw error;
    }

    for (const [move, error] of batch.declined) Object.assign(move, { status: 'declined', error });
    for (const move of batch.moves) move.status = 'applied';
    const refused = exchanged.refused.length > 0 ? batch.movesOf(exchanged.refused) : [];
    for (const move of refused) move.status = 'unwritten';
    if (locks) for (const feature of this.#features) feature.written?.(batch, exchanged);
    if (refused.length === 0) return exchanged;
    const own = new Set(moves);
    // If this read fails, the moves stay unwritten and are sent again.
    await this.#settleRefused(refused.filter((move) => own.has(move))).catch(() => {});
    return exchanged;
  }

  /** As `write`, for a caller with no loop of its own. After a lost reply it writes again, to learn what applied. */
  async insist(moves: readonly Move[]): Promise<unknown> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.write(moves);
      } catch (error) {
        if (!(error instanceof StoreUnavailableError) || tries === MOST_TRIES) throw error;
      }
    }
  }

  /**
   * Applies an event to each job whose state allows it, even if that changes meanwhile. Answers with the
   * moves that were applied or declined.
   */
  async apply(
    jobs: readonly JobHeader[],
    eventFor: (job: JobHeader) => JobEvent | undefined,
  ): Promise<Move[]> {
    const settled: Move[] = [];
    const deadline = performance.now() + LONGEST_WAIT;
    const clock = clockAt(jobs.length > 0 ? (await this.#store.read({})).now : 0);
    const movesFor = (job: JobHeader | null | undefined): Move | [] => {
      const event = job && eventFor(job);
      return (event && moveFor({ job, meta: readMeta(job) }, event, clock)) || [];
    };
    for (let moves = jobs.flatMap(movesFor), rounds = 1; moves.length > 0; await stepAside(rounds++)) {
      if (performance.now() > deadline)
        throw new StoreUnavailableError(
          `Job ${moves[0]!.job.id} is locked. End the transaction that has pushed its key.`,
        );
      await this.insist(moves);
      for (const move of moves)
        if (move.status === 'applied' || move.status === 'declined') settled.push(move);
      moves = moves.flatMap((move) =>
        move.status === 'unwritten' ? move : move.status === 'stale' ? movesFor(move.current) : [],
      );
    }
    return settled;
  }

  /** Whether these moves concern no feature, so that their own changes are all that has to be written. */
  isPlain(moves: readonly Move[]): boolean {
    return this.#locksFor(new Batch(moves, undefined)) === undefined;
  }

  #needsOnly(locks: readonly string[], moves: readonly Move[]): boolean {
    return (this.#locksFor(new Batch(moves, undefined)) ?? []).every((lock) => locks.includes(lock));
  }

  /** Undefined if the batch concerns no feature. */
  #locksFor(batch: Batch): string[] | undefined {
    let locks: string[] | undefined;
    for (const feature of this.#features) {
      const needed = feature.locksFor(batch);
      if (needed) locks = [...new Set([...(locks ?? []), ...needed])];
    }
    return locks;
  }

  /** The store has rejected a whole batch. Writing it in halves finds the move at fault, and lets the others through. */
  async #writeInParts(moves: readonly Move[], take: Take | undefined, error: unknown): Promise<Exchanged> {
    const half = moves.length >> 1;
    if (half > 0) for (const part of [moves.slice(0, half), moves.slice(half)]) await this.write(part);
    else if (moves[0] && take) await this.write(moves);
    else if (moves[0]) Object.assign(moves[0], { status: 'declined', error });
    else throw error;
    return this.write([], take);
  }

  *#plan(batch: Batch): Plan<Exchange> {
    for (const feature of this.#features) yield* feature.plan(batch);
    return batch.toExchange();
  }

  async #run(locks: readonly string[], plan: () => Plan<Exchange>): Promise<Exchanged> {
    if (locks.length === 0) return this.#store.exchange(await runPlan(this.#store, plan()));
    const ahead = this.#store.isEmbedded ? plan : () => this.#readAhead.follow(locks, plan());
    this.locking++;
    return this.#store.locked!(locks, ahead).finally(() => this.locking--);
  }

  /**
   * Finds out why moves were refused. If the job still has its token, a lock or a changed record was in the way, and
   * the move stays unwritten. Otherwise it is stale, unless its own earlier send, whose reply was lost, changed the job.
   */
  async #settleRefused(refused: readonly Move[]): Promise<void> {
    if (refused.length === 0) return;
    const witnesses = refused.map((move) => (move.isInDoubt ? this.#witnessesOf(move) : []));
    const { headers, records } = await this.#store.read({
      headers: refused.map(({ job }) => job.id),
      records: witnesses.flat().map(({ trace: { group, key } }) => ({ group, key })),
    });
    for (const [index, move] of refused.entries()) {
      const current = headers[index]!;
      const { set } = move.transition;
      const [witness] = witnesses[index]!.filter(({ trace }) => trace.isShownBy(records.shift()!));
      if (!witness?.hasApplied && (current?.token === move.job.token || set === undefined)) continue;
      const looksDeleted = !current && performance.now() <= (move.heldUntil ?? Infinity);
      const looksApplied =
        move.isInDoubt && (set ? set.meta && current?.meta === writeMeta(set.meta) : looksDeleted);
      if (witness?.hasApplied ?? looksApplied) move.status = 'applied';
      else Object.assign(move, { status: 'stale', current });
    }
  }

  /** Records that show what became of a move where its job's row cannot: a step keeps the token, and others delete jobs too. */
  #witnessesOf(move: Move): { trace: Trace; hasApplied: boolean }[] {
    const { set, add, records } = move.transition;
    const [record] = records ?? [];
    if (add && record)
      return [{ trace: { ...record, isShownBy: (value) => value === record.value }, hasApplied: true }];
    if (set !== null || !this.#store.capabilities.includes('records')) return [];
    return this.#features.flatMap(({ traceOfLoss }) =>
      traceOfLoss ? { trace: traceOfLoss(move), hasApplied: false } : [],
    );
  }
}
