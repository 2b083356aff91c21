import { writeMeta } from '../job/meta-text.js';
import type { Exchange, Exchanged, Plan, Take, Write } from '../store/contract.js';
import type { JobChange, JobPatch, NewJob } from '../store/jobs.js';
import type { RecordChange, RecordRef } from '../store/records.js';
import type { EventType } from './events.js';
import type { Move, Patch, Transition } from './move.js';

/** How limits, steps and the like take part in writing moves, without the lifecycle knowing of them. */
export interface Feature {
  /** The locks that it needs to plan this batch, which may be none. Undefined if the batch does not concern it. */
  locksFor(batch: Batch): readonly string[] | undefined;
  /** Reads what it needs, and adds what follows from the moves. It may be run again, on a new batch. */
  plan(batch: Batch): Plan<void>;
  /** Called once the store has answered. */
  written?(batch: Batch, exchanged: Exchanged): void;
  /** Called in its place if no answer came, so the batch may or may not have applied. */
  unanswered?(batch: Batch): void;
  /** Shows that the job was taken from the move's worker, even once the job is gone. */
  traceOfLoss?: (move: Move) => Trace;
}

/** A record by whose value one can tell that something has happened. */
export interface Trace extends RecordRef {
  isShownBy(value: string | null): boolean;
}

/** Moves that apply together, with further effects of theirs. */
interface Group {
  moves: readonly Move[];
  effects: Write;
}

/**
 * What one exchange is going to write and take. A plan may be started again with the same moves, so features
 * make their changes through the batch and leave each move's own transition as it is.
 */
export class Batch {
  moves: Move[];
  take: Take | undefined;
  /** The locks that are held while the batch is planned and written. */
  readonly locks: readonly string[];
  /** Moves that were left out because they can never apply, each with the reason. */
  readonly declined: [Move, Error][] = [];
  #replaced: Map<Move, Transition> | undefined;
  readonly #groups: Group[] = [];
  /** The moves that are in no group. In the exchange their writes come first, and those of the groups follow. */
  #alone: readonly Move[] = [];

  constructor(moves: readonly Move[], take: Take | undefined, locks: readonly string[] = []) {
    this.locks = locks;
    this.moves = [...moves];
    this.take = take;
  }

  transitionOf(move: Move): Transition {
    return this.#replaced?.get(move) ?? move.transition;
  }

  replace(move: Move, transition: Transition): void {
    (this.#replaced ??= new Map()).set(move, transition);
  }

  amend(move: Move, patch: Patch): void {
    const transition = this.transitionOf(move);
    this.replace(move, { ...transition, set: { ...transition.set, ...patch } });
  }

  /** Adds a record to what the move writes. */
  attach(move: Move, record: RecordChange): void {
    const transition = this.transitionOf(move);
    this.replace(move, { ...transition, records: [...(transition.records ?? []), record] });
  }

  /** Leaves these moves unwritten, for a later batch. */
  postpone(moves: readonly Move[]): void {
    const postponed = new Set(moves);
    if (postponed.size > 0) this.moves = this.moves.filter((move) => !postponed.has(move));
  }

  /** Adds a write that applies together with these moves, or not at all. A move can be part of one such write. */
  write(effects: Write, moves: readonly Move[] = []): void {
    this.#groups.push({ moves, effects });
  }

  toExchange(): Exchange {
    const grouped = this.#groups.length > 0 && new Set(this.#groups.flatMap(({ moves }) => moves));
    this.#alone = grouped ? this.moves.filter((move) => !grouped.has(move)) : this.moves;
    const writes = this.#alone.map((move) => this.#writeOf(move));
    for (const { moves, effects } of this.#groups)
      writes.push(joined([...moves.map((move) => this.#writeOf(move)), effects]));
    return { writes, take: this.take, isDurable: this.moves.some(needsDurability) };
  }

  /** The moves behind the exchange's writes at these indexes. */
  movesOf(indexes: readonly number[]): Move[] {
    return indexes.flatMap((index) => this.#alone[index] ?? this.#groups[index - this.#alone.length]!.moves);
  }

  #writeOf(move: Move): Write {
    const { set, add, records } = this.transitionOf(move);
    const jobs: JobChange[] = set === undefined ? [] : [{ job: move.job, set: toJobPatch(set) }];
    return { jobs, add, records };
  }
}

/** Every child of a fan-out comes through here, and `flatMap` is slow. */
function joined(parts: readonly Write[]): Write {
  const whole = { jobs: [] as JobChange[], add: [] as NewJob[], records: [] as RecordChange[] };
  for (const { jobs, add, records } of parts) {
    if (jobs) for (const change of jobs) whole.jobs.push(change);
    if (add) for (const job of add) whole.add.push(job);
    if (records) for (const record of records) whole.records.push(record);
  }
  return whole;
}

/** A caller is told that the move has happened. If a power cut undoes any other move, work is only repeated. */
function needsDurability({ event }: Move): boolean {
  if (event.type === 'woken' || event.type === 'notified') return event.records !== undefined;
  return DURABLE_EVENTS.has(event.type);
}

const DURABLE_EVENTS = new Set<EventType>([
  'stepKept',
  'confirmed',
  'cancelled',
  'retried',
  'forgotten',
  'purged',
  'rescheduled',
]);

export function toJobPatch(set: Patch | null): JobPatch | null {
  return set?.meta ? { ...set, meta: writeMeta(set.meta) } : (set as JobPatch | null);
}
