import { isSplit, steppedAside, wideRules, type Rule } from '../../job/limits.js';
import { readMeta } from '../../job/meta-text.js';
import type { Move, Subject } from '../../lifecycle/move.js';
import type { Front, Head, Plan } from '../../store/contract.js';
import { comparePositions, type JobHeader } from '../../store/jobs.js';
import { groupBy } from '../../support/collections.js';
import { Leavers, type List } from './leavers.js';
import { PERMIT_RECORDS, type Permits } from './permits.js';
import { lacksCredit } from './turns.js';
import { isRate, type Usage } from './usage.js';
import {
  familyLine,
  formerFamilyLines,
  isInLine,
  isInOldLane,
  leadsLane,
  linesOf,
  hasSinglePermit,
  turnLine,
  type Waiter,
} from './waiter.js';

/** A lane of batches is read for no more than about this many jobs in one round, unless one batch is larger. */
const MOST_BATCHED = 2000;
/** How far a round reads past light keys. */
const LONGEST_LINE = 2000;

/** The first jobs of a lane or a line. If it `goesOn`, there may be more behind them. */
export interface Listed {
  waiters: Waiter[];
  goesOn: boolean;
}

/** A lane that is not read, since no job of it could start beside the one that is known. */
const UNREAD: Listed = { waiters: [], goesOn: true };
/** The same where the known jobs never joined it, so that no job of it relies on them. */
const NOT_JOINED: Listed = { waiters: [], goesOn: false };

export interface Scope {
  /** The worker's queues, and how many jobs it can start. */
  queues: readonly string[];
  slots: number;
  /** How many jobs to look at in each queue. */
  frontSize: number;
  /** The moves of the batch that free a permit or leave a lane. */
  moves: readonly Move[];
  /** Lanes in doubt. The holders of their permits are checked against the jobs' rows. */
  lanes: readonly string[];
  checksAllPermits: boolean;
  /** Fair jobs in view are also in their queue's `turnLine`. */
  listsTurns: boolean;
  /** Rate limits to read besides. */
  windows: readonly string[];
  waiterFor(job: JobHeader, meta?: Subject['meta']): Waiter;
}

/** What a round has read: the jobs that might start, and the use of their limits once the moves have applied. */
export class Survey {
  fronts: Front[] = [];
  frontsReadAt = -Infinity;
  /** The first jobs of each queue's `turnLine`, if turns are listed. */
  turnLines: JobHeader[][] = [];
  readonly usage: Usage;
  readonly waiters = new Map<string, Waiter>();
  readonly lanes = new Map<string, Listed>();
  readonly lines = new Map<string, Listed>();
  readonly #scope: Scope;
  readonly #leavers: Leavers;

  static *of(scope: Scope, usage: Usage): Plan<Survey> {
    const survey = new Survey(scope, usage);
    yield* survey.#read();
    return survey;
  }

  private constructor(scope: Scope, usage: Usage) {
    this.usage = usage;
    this.#scope = scope;
    this.#leavers = new Leavers(scope.moves, ({ job, meta }) => scope.waiterFor(job, meta));
  }

  get now(): number {
    return this.usage.now;
  }

  *#read(): Plan<void> {
    const { queues, frontSize, windows, checksAllPermits, listsTurns } = this.#scope;
    // Where keys run one job at a time, as is usual, this first call is the only one. What other leavers need waits
    // for the second, so that this one can be answered ahead for a batch that is topped up.
    const sole = this.#leavers.waiters.filter((leaver) => hasSinglePermit(leaver) && !leaver.isOrdered);
    const freedLanes = new Set(sole.filter(leadsLane).map(({ lane }) => lane));
    const freed = [...freedLanes].map((name) => this.#head(name, 0, 'lane'));
    const fronts = queues.map((name) => ({ name, limit: frontSize }));
    const lines = listsTurns ? queues.map((queue) => ({ name: turnLine(queue), limit: frontSize })) : [];
    const shards = checksAllPermits || sole.length > 1 ? PERMIT_RECORDS : [];
    const start = yield* this.usage.load(sole, { fronts, lanes: freed, lines }, { windows, shards });
    if (start) this.frontsReadAt = start.now;
    this.fronts = start?.fronts.map((front) => this.#inReach(front)) ?? [];
    this.turnLines = start?.lines ?? [];
    this.#list(this.lanes, freed, start?.lanes);
    let known = ([] as Waiter[]).concat(
      ...this.fronts.map(({ limited }) => this.#note(limited)),
      ...this.turnLines.map((jobs) => this.#note(jobs)),
      this.#leavers.waiters,
    );
    let seen = yield* this.#readLanes(known, freed);
    const table = this.usage.permits;
    const inDoubt = this.#leavers.freePermits(table);
    if (checksAllPermits) for (const key of table.byKey.keys()) inDoubt.add(table.of(key));
    yield* this.#readPermits(seen, inDoubt);
    yield* this.#readPastLightKeys();
    while ((known = this.#needingLanes()).length > 0) {
      seen = yield* this.#readLanes(known, []);
      yield* this.#readPermits(seen, new Set());
    }
  }

  /** A light key sits out some of its turns. Where a limit has room, the keys behind it in the line must come first. */
  *#readPastLightKeys(): Plan<void> {
    const { queues, slots } = this.#scope;
    for (const [name, { waiters }] of slots > 0 ? this.lines : []) {
      const light = waiters.find((waiter) => lacksCredit(waiter) && queues.includes(waiter.job.queue));
      const rule = light?.rules.find((each) => isInLine(light, each));
      if (rule && this.usage.of(rule).opening(rule, 0, this.now) <= this.now)
        yield* this.#readOn(name, waiters.length);
    }
  }

  /** Reads a line until so many of its jobs have the credit to start. */
  *#readOn(name: string, wanted: number): Plan<void> {
    for (let limit = 4 * wanted; limit <= LONGEST_LINE; limit *= 4) {
      const { waiters, goesOn } = this.lines.get(name)!;
      if (!goesOn || waiters.length - waiters.filter(lacksCredit).length >= wanted) return;
      const lines = [{ name, limit }];
      this.#list(this.lines, lines, (yield { lines }).lines);
    }
  }

  /**
   * Most jobs of a line are judged by that line alone. One whose place depends on turns has its lane read: it waits
   * for its family's turn, is short of credit, or has to leave its lane. So has the leader of a family, for which
   * another of its jobs stands.
   */
  #needingLanes(): Waiter[] {
    const needing: Waiter[] = [];
    for (const waiter of this.waiters.values()) {
      const line = familyLine(waiter);
      if (
        !this.lanes.has(waiter.lane) &&
        (waiter.job.line === line || lacksCredit(waiter) || isInOldLane(waiter))
      )
        needing.push(waiter);
      const lane = line && this.usage.turns.leadOf(line)?.lane;
      if (lane && !this.lanes.has(lane)) needing.unshift({ ...waiter, lane });
    }
    return needing;
  }

  /** Reads the lanes of these jobs, and the lines and limits of all. Answers with them and the jobs of the lanes. */
  *#readLanes(known: readonly Waiter[], alreadyRead: readonly Head[]): Plan<Waiter[]> {
    const lanes = this.#laneHeads(known);
    const lines = this.#lineHeads(known);
    const first = yield* this.usage.load(known, { lanes, lines });
    this.#list(this.lanes, lanes, first?.lanes);
    this.#list(this.lines, lines, first?.lines);

    const inLanes: Waiter[] = [];
    for (const { name } of alreadyRead.concat(lanes))
      for (const waiter of this.lanes.get(name)!.waiters) inLanes.push(waiter);
    const moreLines = this.#lineHeads(inLanes);
    const split = known.concat(inLanes).filter(isSplit);
    const aside = [...groupBy(split, ({ job, meta }) => steppedAside(meta.limits!, job.queue).lane)];
    const asideHeads = aside.map(([name]) => ({ name, limit: 1 }));
    const second = yield* this.usage.load(inLanes, { lines: moreLines, lanes: asideHeads });
    this.#list(this.lines, moreLines, second?.lines);
    for (const [index, [, waiters]] of aside.entries())
      if (second!.lanes[index]!.length > 0)
        for (const waiter of waiters) this.usage.turns.followAside.add(waiter);
    return known.concat(inLanes);
  }

  /**
   * Jobs behind a whole front of plain ones cannot start in this round, so their lanes and limits are not read. Only a
   * fair turn can be brought forward, and only a batch that is ahead can bring them along.
   */
  #inReach(front: Front): Front {
    const last = front.pending[this.#scope.frontSize - 1];
    if (!last || front.limited.some((job) => readMeta(job).limits?.fair)) return front;
    const limited = front.limited.filter((job) => comparePositions(job, last, true) < 0);
    return limited.some((job) => readMeta(job).limits?.isBatched) ? front : { ...front, limited };
  }

  /** Frees the permits of jobs that no longer run, and reads the lines of those that wait for one. */
  *#readPermits(waiters: readonly Waiter[], inDoubt: Set<Permits>): Plan<void> {
    const room = this.#roomFor(waiters, inDoubt);
    const ids = [...new Set([...inDoubt].flatMap(({ holders }) => [...holders.keys()]))];
    const lines = [...room].flatMap(([{ lines }, free]) =>
      lines.flatMap(([name]) => (this.lines.has(name) ? [] : this.#lineHead(name, free))),
    );
    if (ids.length + lines.length === 0) return;
    const snapshot = yield { headers: ids, lines };
    this.#list(this.lines, lines, snapshot.lines);
    for (const permits of room.keys())
      permits.lines = permits.lines.filter(([name]) => this.lines.get(name)!.waiters.length > 0);
    const gone = yield* this.#leavers.notRunning(ids, snapshot.headers);
    for (const { holders } of inDoubt) for (const id of holders.keys()) if (gone.has(id)) holders.delete(id);
  }

  /** The room of the keys that may have a line. It adds to those in doubt. */
  #roomFor(waiters: readonly Waiter[], inDoubt: Set<Permits>): Map<Permits, number> {
    const table = this.usage.permits;
    const lanesInDoubt = new Set(this.#scope.lanes);
    const room = new Map([...inDoubt].map((permits) => [permits, 1]));
    for (const { job, lane, rules } of waiters) {
      for (const rule of rules) {
        if (isRate(rule)) continue;
        const permits = table.of(rule.key);
        if (permits.holders.has(job.id) || lanesInDoubt.has(lane)) inDoubt.add(permits);
        if (permits.lines.length > 0) room.set(permits, rule.max - permits.holders.size);
      }
    }
    return room;
  }

  /** A job of each lane that has to be read. The other lanes are noted as unread. */
  #lanesToRead(known: readonly Waiter[]): Map<string, Waiter> {
    const inDoubt = new Set(this.#scope.lanes);
    const toRead = new Map<string, Waiter>();
    for (const waiter of known) {
      const { lane } = waiter;
      const isNeeded = !hasSinglePermit(waiter) || waiter.isOrdered || inDoubt.has(lane);
      if (isNeeded && !toRead.has(lane) && !this.lanes.has(lane)) toRead.set(lane, waiter);
    }
    for (const { job, lane } of known)
      if (!toRead.has(lane) && (this.lanes.get(lane) ?? NOT_JOINED) === NOT_JOINED)
        this.lanes.set(lane, job.lane === null ? NOT_JOINED : UNREAD);
    return toRead;
  }

  /** Fair lanes share the free slots by weight, and the others evenly. Each is read one job further, which then stands for the rest. */
  #laneHeads(known: readonly Waiter[]): Head[] {
    const { slots, frontSize } = this.#scope;
    const lanes = this.#lanesToRead(known);
    const byKey = groupBy(lanes.values(), ({ fair, lane }) => fair?.key ?? lane);
    let [weights, others] = [0, 0];
    for (const ofKey of byKey.values()) {
      const { fair } = ofKey.at(-1)!;
      if (fair) weights += fair.weight;
      else others++;
    }
    // Reading a batch takes long, so only the first lanes get one. The others have their turn in a later round.
    let batchLanes = frontSize > slots && slots > 0 ? slots + 8 : slots;
    const sizeFor = (waiter: Waiter): number => {
      const { rules, fair, batch } = waiter;
      if (hasSinglePermit(waiter)) return 0;
      const weight = fair ? fair.weight / byKey.get(fair.key)!.length : 1;
      const starts = this.#startsFor(
        weight,
        fair ? weights : others,
        isSplit(waiter) ? wideRules(rules) : rules,
      );
      if (!batch) return starts;
      return batchLanes-- > 0 ? batch.size * Math.min(starts, Math.ceil(MOST_BATCHED / batch.size)) : 1;
    };
    const heads: Head[] = [];
    for (const [name, waiter] of lanes) heads.push(this.#head(name, sizeFor(waiter), 'lane'));
    for (const name of this.#scope.lanes)
      if (!lanes.has(name) && !this.lanes.has(name)) heads.push(this.#head(name, 1, 'lane'));
    return heads;
  }

  /** The lines of rate limits and of families that have not been read yet. */
  #lineHeads(waiters: readonly Waiter[]): Head[] {
    const heads = new Map<string, Head>();
    const families = new Map<string, Waiter>();
    for (const waiter of waiters) {
      for (const rule of waiter.rules)
        for (const name of isRate(rule) ? linesOf(rule, waiter.job.queue) : [])
          if (!this.lines.has(name) && !heads.has(name))
            heads.set(name, this.#lineHead(name, Math.ceil(rule.max / (rule.cost ?? 1))));
      const line = familyLine(waiter);
      if (line && !this.lines.has(line)) families.set(line, waiter);
      for (const former of formerFamilyLines(waiter))
        if (!this.lines.has(former)) families.set(former, waiter);
    }
    let weights = 0;
    for (const { fair } of families.values()) weights += fair!.weight;
    for (const [name, { fair, rules }] of families)
      heads.set(name, this.#lineHead(name, this.#startsFor(fair!.weight, weights, wideRules(rules))));
    return [...heads.values()];
  }

  /** How many starts to read for, where the free slots are shared by weight. */
  #startsFor(weight: number, weights: number, rules: readonly Rule[]): number {
    const { slots } = this.#scope;
    let starts = Math.min(slots, Math.ceil(Math.max((slots * weight) / weights, weight)));
    for (const { max, cost = 1 } of rules) starts = Math.min(starts, Math.ceil(max / cost));
    return Math.max(1, starts);
  }

  #lineHead(name: string, room: number): Head {
    return this.#head(name, Math.max(1, Math.min(this.#scope.slots, room)), 'line');
  }

  #head(name: string, room: number, list: List): Head {
    return { name, limit: room + 1 + this.#leavers.countIn(list, name) };
  }

  #list(lists: Map<string, Listed>, heads: readonly Head[], found: readonly JobHeader[][] = []): void {
    for (const [index, { name, limit }] of heads.entries())
      lists.set(name, { waiters: this.#note(found[index]!), goesOn: found[index]!.length === limit });
  }

  #note(jobs: readonly JobHeader[]): Waiter[] {
    return jobs.map((job) => {
      let waiter = this.waiters.get(job.id);
      if (!waiter) this.waiters.set(job.id, (waiter = this.#scope.waiterFor(job)));
      return waiter;
    });
  }
}
