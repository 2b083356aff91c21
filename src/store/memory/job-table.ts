import { comparePositions, hasEnded, isOrderedByPriority } from '../jobs.js';
import type { Position, StoredJob, StoredState, UniqueKey } from '../jobs.js';
import { SortedList } from './sorted-list.js';

export interface Row extends StoredJob {
  key: UniqueKey | null;
  leaseUntil: number;
}

type Index = SortedList<Row, Position>;

/** Jobs by id, with indexes by state, lane and unique key that follow every write. */
export class JobTable {
  readonly rows = new Map<string, Row>();
  readonly #byState = new Map<string, Index>();
  readonly #byLane = new Map<string, Index>();
  readonly #byKey = new Map<string, Row>();
  readonly queues = new Set<string>();

  inState(queue: string, state: StoredState): Index {
    return indexIn(this.#byState, `${state} ${queue}`, isOrderedByPriority(state));
  }

  inLane(lane: string, limit: number): Row[] {
    return this.#byLane.get(lane)?.page(limit) ?? [];
  }

  withKey(name: string): Row | undefined {
    return this.#byKey.get(name);
  }

  insert(row: Row): void {
    if (hasEnded(row)) row.key = null;
    this.rows.set(row.id, row);
    this.queues.add(row.queue);
    this.inState(row.queue, row.state).add(row);
    if (row.state === 'parked' && row.lane) indexIn(this.#byLane, row.lane, true).add(row);
    if (row.key) this.#byKey.set(row.key.name, row);
  }

  update(row: Row, values: Partial<Row>): void {
    this.delete(row);
    this.insert(Object.assign(row, values));
  }

  delete(row: Row): void {
    this.rows.delete(row.id);
    this.inState(row.queue, row.state).delete(row);
    if (row.key) this.#byKey.delete(row.key.name);
    if (!row.lane) return;
    const lane = this.#byLane.get(row.lane);
    lane?.delete(row);
    if (lane?.size === 0) this.#byLane.delete(row.lane);
  }
}

function indexIn(indexes: Map<string, Index>, name: string, byPriority: boolean): Index {
  let index = indexes.get(name);
  if (!index) {
    index = new SortedList<Row, Position>((a, b) => comparePositions(a, b, byPriority));
    indexes.set(name, index);
  }
  return index;
}
