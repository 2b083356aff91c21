// A child that is deleted by hand reports no ending, so its parent would wait for ever, and hold its keys.
import { failure } from '../../job/failure.js';
import { readMeta } from '../../job/meta-text.js';
import { writeRecords } from '../../lifecycle/plans.js';
import type { Writer } from '../../lifecycle/writer.js';
import type { Store } from '../../store/contract.js';
import { hasEnded, NEVER, type JobHeader } from '../../store/jobs.js';
import { chunks } from '../../support/async.js';
import { idInSeries } from '../../support/ids.js';
import { digest } from '../../support/text.js';
import { nextTurn } from '../../support/timers.js';
import { stepsWithChildren } from './children.js';
import { countEndings, newsFor } from './fan-in.js';
import { endingsRecord, Journal, stepRecord, tallyRecord } from './records.js';
import type { ChildrenState, Tally } from './records.js';

const PARENTS_AT_ONCE = 200;
const CHILDREN_AT_ONCE = 500;
const PLACE_KEPT_FOR = 7 * 86_400_000;

const DELETED = failure('cancelled', 'The job was deleted from the store before it had ended.');

interface OpenStep {
  parent: JobHeader;
  key: string;
  step: ChildrenState;
  /** As it was before any child was looked for. */
  tally: string;
}

/** Looks at the next of a queue's paused jobs, and ends their deleted children. It gives up once `goesOn` is false. */
export async function endLostChildren(
  store: Store,
  writer: Writer,
  queue: string,
  goesOn: () => boolean,
): Promise<void> {
  let steps = await openStepsOf(store, await nextPausedJobs(store, queue));
  // A step with one child under way has to wait anyway, and the last child is the likeliest to be.
  for (let looked = 0; steps.length > 0 && goesOn(); await nextTurn()) {
    const width = Math.ceil(CHILDREN_AT_ONCE / steps.length);
    const ids = steps.map(({ step: { series, count } }) =>
      Array.from({ length: Math.min(width, count - looked) }, (_, n) =>
        idInSeries(series, count - 1 - looked - n),
      ),
    );
    const { headers } = await store.read({ headers: ids.flat() });
    const underWay = new Set(headers.flatMap((job) => (job && !hasEnded(job) ? job.id : [])));
    looked += width;
    steps = steps.filter((_, index) => !ids[index]!.some((id) => underWay.has(id)));
    for (const open of steps) if (open.step.count <= looked) await endStep(store, writer, open, goesOn);
    steps = steps.filter(({ step }) => step.count > looked);
  }
}

/**
 * A page of the jobs that no time will wake. The place in their list is kept in the store, so that processes
 * share the work, and those that are often replaced still get to its end.
 */
async function nextPausedJobs(store: Store, queue: string): Promise<JobHeader[]> {
  const place = { group: '$children', key: digest(queue) };
  const { records, now } = await store.read({ records: [place] });
  const after = { priority: 0, at: NEVER, id: records[0] ?? '0' };
  const jobs = await store.list({ queue, state: 'waiting', after, limit: PARENTS_AT_ONCE, maxData: 0 });
  if (jobs.length === PARENTS_AT_ONCE)
    await writeRecords(store, [{ ...place, value: jobs.at(-1)!.id, expiresAt: now + PLACE_KEPT_FOR }]);
  else if (records[0]) await writeRecords(store, [{ ...place, value: null }]);
  return jobs;
}

/** The steps at which these jobs wait for children, all of which have been stored. */
async function openStepsOf(store: Store, jobs: readonly JobHeader[]): Promise<OpenStep[]> {
  const waits: Pick<OpenStep, 'parent' | 'key'>[] = [];
  for (const parent of jobs) {
    const { waitsFor = [] } = readMeta(parent).steps ?? {};
    for (const key of waitsFor === true ? (await stepsWithChildren(store, [parent.id]))[0]! : waitsFor)
      waits.push({ parent, key });
  }
  const steps: OpenStep[] = [];
  for (const some of chunks(waits, CHILDREN_AT_ONCE)) {
    const { records } = await store.read({
      records: some.flatMap(({ parent: { id }, key }) => [tallyRecord(id, key), stepRecord(id, key)]),
    });
    for (const [index, wait] of some.entries()) {
      const [tally, stored] = records.slice(2 * index, 2 * index + 2);
      if (!tally || !stored || (JSON.parse(tally) as Tally).open <= 0) continue;
      const step = JSON.parse(stored) as ChildrenState;
      if (step.pushed === undefined) steps.push({ ...wait, step, tally });
    }
  }
  return steps;
}

/**
 * For a step with no child under way. Each ending and each retry of a child changes the tally, so if that
 * is still the same, the children without an ending are lost.
 */
async function endStep(
  store: Store,
  writer: Writer,
  { parent, key, step, tally: stored }: OpenStep,
  goesOn: () => boolean,
): Promise<void> {
  const tally = JSON.parse(stored) as Tally;
  const pages = Array.from({ length: tally.pages }, (_, page) => endingsRecord(parent.id, key, page));
  const { records, now } = await store.read({ records: pages });
  const found = new Map(pages.map((page, index) => [page.key, records[index] ?? '[]']));
  const lost = new Journal(parent.id, found)
    .endings(step, tally.pages)
    .flatMap((ending, index) => (ending ? [] : { index, ending: DELETED }));
  for (const some of chunks(lost, CHILDREN_AT_ONCE)) {
    const changes = countEndings(parent.id, key, tally, some, stored);
    const news = newsFor(parent, tally.open > 0 ? [] : [key], now, changes);
    await writer.write([news]);
    if (news.status === 'declined') throw news.error;
    if (news.status !== 'applied' || !goesOn()) return;
    stored = JSON.stringify(tally);
  }
}
