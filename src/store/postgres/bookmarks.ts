// A busy list is mostly dead index entries, until a vacuum, or for as long as any transaction stays open.
// A bookmark says where a list's jobs were in some snapshot. A job can only have come elsewhere by a write that
// the snapshot did not see. Such a write leaves its transaction's id in `moved_in`, and an index finds it by that.
// So a scan that looks in both places misses nothing, and costs the same however many entries are dead.
import type { ListKind } from '../sql/dialect.js';
import { STATE_CODES } from '../sql/job-rows.js';

const { delayed, waiting, limited, admitted } = STATE_CODES;

/** Jobs that are moved by hand leave no trace, and transaction ids repeat after a failover. */
const LIFE = 60_000;
const MAX_COUNT = 20_000;

/** What the indexes of moves start with. As expressions, they cannot be confused with the lists' own indexes. */
export const MOVED_WITHIN = {
  queue: `(CASE WHEN state IN (${delayed}, ${waiting}, ${limited}, ${admitted}) THEN queue END)`,
  lane: `(NULLIF(lane, ''))`,
  line: `(NULLIF(line, ''))`,
};

const OWN_ID = 'pg_current_xact_id_if_assigned()';

/** The present snapshot as two words: the first id that it does not see, and an array of earlier ones that it may not. */
export const SNAPSHOT = `concat(pg_snapshot_xmax(pg_current_snapshot()), ' {', concat_ws(',',
  NULLIF(split_part(CAST(pg_current_snapshot() AS text), ':', 3), ''),
  CASE WHEN ${OWN_ID} < pg_snapshot_xmax(pg_current_snapshot()) THEN ${OWN_ID} END), '}')`;

/** Selects from the jobs that have moved since a snapshot. Ids beyond the present come from a restored dump. */
export function movedSince(select: string, since: string, open: string): string {
  const present = `greatest(pg_snapshot_xmax(pg_current_snapshot()), ${OWN_ID})`;
  return `${select} AND moved_in >= CAST(${since} AS xid8) AND moved_in <= (SELECT ${present})
    UNION ALL ${movedByAny(select, open)}`;
}

/** A loop, since with statistics the planner may leave `= ANY` out of the index scan and filter by it. */
export function movedByAny(select: string, ids: string): string {
  return `SELECT by_one.* FROM unnest(CAST(${ids} AS xid8[])) AS one_id,
    LATERAL (${select} AND moved_in = one_id OFFSET 0) AS by_one`;
}

export interface Bookmark {
  /** Words for the server: those of `SNAPSHOT`, and then where the jobs were. */
  text: string;
  /** On this process's monotonic clock. */
  validUntil: number;
}

export class Bookmarks {
  readonly #byList = new Map<string, Bookmark>();

  find(kind: ListKind | 'queue', name: string): Bookmark | undefined {
    const bookmark = this.#byList.get(`${kind} ${name}`);
    return bookmark && bookmark.validUntil > performance.now() ? bookmark : undefined;
  }

  /** `used` is the bookmark that the scan started from. */
  move(kind: ListKind | 'queue', name: string, used: Bookmark | undefined, text: string): void {
    if (!used && this.#byList.size >= MAX_COUNT) this.#byList.clear();
    this.#byList.set(`${kind} ${name}`, { text, validUntil: used?.validUntil ?? performance.now() + LIFE });
  }
}
