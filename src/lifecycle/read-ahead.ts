// Other workers wait while a plan's reads cross the network, and the plans under one lock mostly read the same
// things. So a plan's first read also asks for what those before it went on to need.
import { emptySnapshot } from '../store/contract.js';
import type { Exchange, Front, Head, Plan, Read, Snapshot } from '../store/contract.js';
import type { RecordRef } from '../store/records.js';

/** How many more jobs and records a plan may ask for than the one before it needed. */
const MOST_IN_VAIN = 64;
const PLANS_REMEMBERED = 100;
const LOCKS_REMEMBERED = 16;

const KINDS = ['fronts', 'lanes', 'lines', 'records', 'headers'] as const;

/** One list, record or job of a read. */
interface Part {
  kind: (typeof KINDS)[number];
  wanted: Head | RecordRef | string;
  /** The same for any length of a list. */
  name: string;
  length: number;
}

/** Answers a plan's reads from its first one, for as long as that has all that they ask for. */
export class ReadAhead {
  readonly #byLocks = new Map<string, Needs>();

  *follow(locks: readonly string[], plan: Plan<Exchange>): Plan<Exchange> {
    const needs = this.#needsUnder(locks.join(' '));
    const needed = new Map<string, Part>();
    let answers: Answers | undefined;
    let step = plan.next();
    for (let isFirst = true; !step.done; isFirst = false) {
      const parts = partsOf(step.value);
      for (const part of parts ?? []) keepLonger(needed, part);
      if (parts && isFirst) {
        const ahead = needs.expectedWith(needed);
        answers = new Answers(ahead, yield readOf(ahead));
      }
      const answer = parts && answers?.to(parts);
      // No answer may be older than the one before it.
      if (!answer) answers = undefined;
      step = plan.next(answer ?? (yield step.value));
    }
    needs.note(needed);
    return step.value;
  }

  #needsUnder(locks: string): Needs {
    let needs = this.#byLocks.get(locks);
    if (needs) return needs;
    if (this.#byLocks.size === LOCKS_REMEMBERED) this.#byLocks.clear();
    this.#byLocks.set(locks, (needs = new Needs()));
    return needs;
  }
}

/** What the recent plans under one lock have read. */
class Needs {
  readonly #parts = new Map<string, Part>();
  /** By part, the number of the last plan that read it. */
  readonly #neededBy = new Map<string, number>();
  #plans = 0;
  /** The last plan needed nothing that was new. */
  #areSteady = false;

  expectedWith(first: ReadonlyMap<string, Part>): Part[] {
    const expected = new Map(first);
    // However its jobs' keys vary, a worker has the same queues. Reading them early only promotes jobs that are due.
    for (const part of this.#parts.values())
      if (this.#areSteady || part.kind === 'fronts' || first.has(part.name)) keepLonger(expected, part);
    return [...expected.values()];
  }

  note(needed: ReadonlyMap<string, Part>): void {
    const [parts, neededBy, plan] = [this.#parts, this.#neededBy, ++this.#plans];
    this.#areSteady = [...needed.keys()].every((name) => parts.has(name));
    let inVain = 0;
    for (const { name, length } of parts.values())
      inVain += Math.max(0, length - (needed.get(name)?.length ?? 0));
    for (const [name, last] of neededBy) {
      if (inVain <= MOST_IN_VAIN && last > plan - PLANS_REMEMBERED) continue;
      parts.delete(name);
      neededBy.delete(name);
    }
    for (const part of needed.values()) {
      keepLonger(parts, part);
      neededBy.set(part.name, plan);
    }
  }
}

class Answers {
  readonly #now: number;
  readonly #byName = new Map<string, { length: number; found: unknown }>();

  constructor(parts: readonly Part[], snapshot: Snapshot) {
    this.#now = snapshot.now;
    const next = { fronts: 0, lanes: 0, lines: 0, records: 0, headers: 0 };
    for (const { kind, name, length } of parts)
      this.#byName.set(name, { length, found: snapshot[kind][next[kind]++] });
  }

  /** Undefined unless it has all of them. */
  to(parts: readonly Part[]): Snapshot | undefined {
    const snapshot = emptySnapshot(this.#now);
    for (const part of parts) {
      const answer = this.#byName.get(part.name);
      if (!answer || answer.length < part.length) return undefined;
      (snapshot[part.kind] as unknown[]).push(startOf(answer.found, part));
    }
    return snapshot;
  }
}

/** Undefined for a read that asks for anything else. */
function partsOf(read: Read): Part[] | undefined {
  if (Object.keys(read).some((kind) => !KINDS.includes(kind as Part['kind']))) return undefined;
  const parts: Part[] = [];
  for (const kind of KINDS) for (const wanted of read[kind] ?? []) parts.push(partOf(kind, wanted));
  return parts;
}

function partOf(kind: Part['kind'], wanted: Part['wanted']): Part {
  if (typeof wanted === 'string') return { kind, wanted, name: `${kind} ${wanted}`, length: 1 };
  if ('limit' in wanted) return { kind, wanted, name: `${kind} ${wanted.name}`, length: wanted.limit };
  return { kind, wanted, name: `${kind} ${wanted.group} ${wanted.key}`, length: 1 };
}

function readOf(parts: readonly Part[]): Read {
  const read: Partial<Record<Part['kind'], Part['wanted'][]>> = {};
  for (const { kind, wanted } of parts) (read[kind] ??= []).push(wanted);
  return read as Read;
}

function keepLonger(parts: Map<string, Part>, part: Part): void {
  if (part.length > (parts.get(part.name)?.length ?? -1)) parts.set(part.name, part);
}

function startOf(found: unknown, { kind, length }: Part): unknown {
  if (kind !== 'fronts') return Array.isArray(found) ? found.slice(0, length) : found;
  const { limited, pending } = found as Front;
  return { limited: limited.slice(0, length), pending: pending.slice(0, length) };
}
