import { readMeta } from '../../job/meta-text.js';
import type { Batch, Feature } from '../../lifecycle/batch.js';
import { moveFor } from '../../lifecycle/machine.js';
import { changesEnding, clockAt, type Ending, type Move } from '../../lifecycle/move.js';
import type { Plan } from '../../store/contract.js';
import type { JobHeader } from '../../store/jobs.js';
import type { RecordChange } from '../../store/records.js';
import { groupBy } from '../../support/collections.js';
import { indexInSeries } from '../../support/ids.js';
import { closedRecord, endingsRecord, TALLY_PREFIX, tallyRecord, type Tally } from './records.js';

const PAGE_LENGTH = 256 * 1024;

interface ChildReport {
  index: number;
  /** Undefined for a child that has been retried. */
  ending: Ending | undefined;
}

/**
 * Reports children to their parents: one page of endings and one change of the tally for each step in the
 * batch, under the parent's lock. It applies together with the children's moves, so each counts exactly once.
 */
export const fanIn: Feature = {
  locksFor({ moves }) {
    const reports = moves.filter((move) => concernsParent(move) || changesOwnTally(move));
    const lockOf = (move: Move): string => (concernsParent(move) ? parentOf(move) : move.job.id);
    return reports.length > 0 ? [...new Set(reports.map(lockOf))] : undefined;
  },

  *plan(batch) {
    const children = batch.moves.filter(concernsParent);
    if (children.length === 0) return;
    const movesById = new Map(batch.moves.map((move) => [move.job.id, move]));
    // A child's ending may have to move its parent, so the parent's own move comes first.
    const hasToWait = (child: Move): boolean => {
      const own = movesById.get(parentOf(child));
      return own !== undefined && !keepsRunning(own);
    };
    batch.postpone(children.filter(hasToWait));
    yield* report(
      batch,
      children.filter((child) => !hasToWait(child)),
      movesById,
    );
  },
};

function concernsParent(move: Move): boolean {
  return move.meta.parent !== undefined && changesEnding(move);
}

/** As when it is told of children that were deleted by hand. */
function changesOwnTally({ event }: Move): boolean {
  if (event.type !== 'woken' && event.type !== 'notified') return false;
  return event.records?.some(({ key }) => key.startsWith(TALLY_PREFIX)) ?? false;
}

/** Such a move has no bearing on the children's endings. One that adds children writes their tally. */
function keepsRunning({ job, transition: { set, add } }: Move): boolean {
  return job.state === 'running' && Boolean(set && !set.state) && !add?.length;
}

function parentOf({ meta }: Move): string {
  return meta.parent!.id;
}

function* report(batch: Batch, children: readonly Move[], movesById: ReadonlyMap<string, Move>): Plan<void> {
  const families = [...groupBy(children, parentOf)].map(([id, moves]) => ({
    id,
    moves,
    steps: [...groupBy(moves, ({ meta }) => meta.parent!.step)],
  }));
  const {
    records: tallies,
    headers,
    now,
  } = yield {
    records: families.flatMap(({ id, steps }) => steps.map(([step]) => tallyRecord(id, step))),
    headers: families.map(({ id }) => id),
  };
  let tallyIndex = 0;
  for (const [index, { id, moves, steps }] of families.entries()) {
    const records: RecordChange[] = [];
    const closed: string[] = [];
    for (const [step, siblings] of steps) {
      const stored = tallies[tallyIndex++];
      if (!stored) continue;
      const tally = JSON.parse(stored) as Tally;
      const endings = siblings.map(({ job, transition: { ending } }) => ({
        index: indexInSeries(job.id),
        ending,
      }));
      records.push(...countEndings(id, step, tally, endings));
      if (tally.open <= 0) closed.push(step);
    }
    const parent = headers[index];
    if (!parent) continue;
    // A parent's own write shows as well as any that it still runs.
    const own = movesById.get(id);
    const news = closed.length > 0 ? [own ?? newsFor(parent, closed, now)] : [];
    if (!own) batch.moves.push(...news);
    batch.write({ records }, [...moves, ...news]);
  }
}

/** Changes `tally`, and answers with the records to write. With `expect` they only apply over that stored tally. */
export function countEndings(
  parent: string,
  step: string,
  tally: Tally,
  children: readonly ChildReport[],
  expect?: string,
): RecordChange[] {
  const records: RecordChange[] = [];
  for (const value of pagesOf(children))
    records.push({ ...endingsRecord(parent, step, tally.pages++), value });
  for (const { ending } of children) tally.open += ending ? -1 : 1;
  records.push({ ...tallyRecord(parent, step), value: JSON.stringify(tally), ...(expect && { expect }) });
  if (tally.open <= 0) records.push({ ...closedRecord(parent, step), value: String(tally.pages) });
  return records;
}

/** Resumes a job that has paused at one of these steps. Any other is only checked, in case it pauses meanwhile. */
export function newsFor(
  job: JobHeader,
  steps: readonly string[],
  now: number,
  records?: RecordChange[],
): Move {
  const meta = readMeta(job);
  const waitsFor = job.line === null ? meta.steps?.waitsFor : undefined;
  const isAwaited =
    job.state === 'waiting' && steps.some((step) => waitsFor === true || waitsFor?.includes(step));
  return moveFor({ job, meta }, { type: isAwaited ? 'woken' : 'notified', records }, clockAt(now))!;
}

function pagesOf(children: readonly ChildReport[]): string[] {
  const pages: string[] = [];
  let page = '';
  for (const { index, ending } of children) {
    page += `,[${index},${entryOf(ending)}]`;
    if (page.length < PAGE_LENGTH) continue;
    pages.push(page);
    page = '';
  }
  return [...pages, page].filter(Boolean).map((entries) => `[${entries.slice(1)}]`);
}

function entryOf(ending: Ending | undefined): string {
  if (!ending) return 'null';
  if ('result' in ending) return ending.result === undefined ? '{}' : `{"value":${ending.result}}`;
  return JSON.stringify({ reason: ending.reason, error: { ...ending.error, stack: undefined } });
}
