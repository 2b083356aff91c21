// A move repeats one pass, which makes the target like the source, until a pass finds nothing to change. So the first
// copy, a run after a kill and the last comparison are all the same code.
import { openStore, openStoreAt } from '../config/open-store.js';
import type { Backend } from '../enqueue/backend.js';
import { UNFINISHED_MOVE, unfinishedMove } from '../features/control/unfinished-move.js';
import { writeRecords } from '../lifecycle/plans.js';
import type { Store } from '../store/contract.js';
import { isInMemory } from '../store/in-memory.js';
import type { RecordRef } from '../store/records.js';
import { MissingTablesError } from '../store/sql/format.js';
import { formatDuration } from '../support/duration.js';
import { DrayqError } from '../support/errors.js';
import { newId } from '../support/ids.js';
import { sleep } from '../support/timers.js';
import { bringToRest, refuseIfWorkedOn } from './at-rest.js';
import { Copies } from './copies.js';
import { mirrorJobs } from './mirror-jobs.js';
import { mirrorRecords } from './mirror-records.js';
import { tally } from './whole-jobs.js';

/** Tells a store from others, whatever the address that leads to it. */
const SOURCE_ID: RecordRef = { group: UNFINISHED_MOVE.group, key: 'id' };

/** A source that is left alone needs three at most. */
const MOST_PASSES = 5;
const MOST_CLOCK_LEAD = 10_000;

export type OnProgress = (verb: 'Checked' | 'Copied' | 'Compared', done: number, total: number) => void;

export interface Moved {
  from: string;
  to: string;
  jobs: number;
  /** The source gained or lost jobs meanwhile, so something still uses it. */
  wasInUse: boolean;
}

/** Copies all that the config's store has to the store at `url`. */
export async function moveStore(backend: Backend, url: string, onProgress: OnProgress): Promise<Moved> {
  backend.storeFor('move', 'copy');
  const target = openStoreAt(url, '--to', backend.settings, () => backend.root);
  // Without the backend's encryption, so that what is sealed stays as it is.
  const source = openStore(backend.settings, 'store', () => backend.root);
  try {
    return await move(backend, source, target, onProgress);
  } finally {
    await Promise.all([source.close(), target.close()]);
  }
}

async function move(backend: Backend, source: Store, target: Store, onProgress: OnProgress): Promise<Moved> {
  await refuseIfWorkedOn(source);
  const sourceId = await prepare(source, target);
  // This also finishes a large push that was cut short. Only once, since kept jobs go on expiring.
  while (await source.sweep!());
  await bringToRest(backend);
  const atFirst = await tally(source);
  const copies = await Copies.open(target, sourceId, (done) => onProgress('Checked', done, atFirst.rows));
  await writeRecords(target, [{ ...UNFINISHED_MOVE, value: source.description }], true);

  for (let pass = 1, { rows } = atFirst; pass <= MOST_PASSES; pass++) {
    const verb = pass === 1 ? 'Copied' : 'Compared';
    const jobs = await mirrorJobs(source, target, copies, (done) => onProgress(verb, done, rows));
    const differences = jobs.differences + (await mirrorRecords(source, target));
    await bringToRest(backend);
    // The counts show a job that came in behind the pass.
    const [inSource, inTarget] = await Promise.all([tally(source), tally(target)]);
    rows = inSource.rows;
    if (differences > 0 || rows !== jobs.seen || rows !== inTarget.rows) continue;

    // Turns in a lane are times, and the jobs to come must get later ones than those that were moved.
    await sleep(Math.max(0, await clockLead(source, target)));
    await writeRecords(target, [{ ...UNFINISHED_MOVE, value: null }], true);
    return {
      from: source.description,
      to: target.description,
      jobs: inSource.jobs,
      wasInUse: rows !== atFirst.rows,
    };
  }
  throw new DrayqError(
    `The jobs in ${source.description} keep changing, so the move cannot finish. Stop everything that pushes or steers jobs, and run the command again.`,
  );
}

/** Checks what can be checked of the two stores before a job is touched. Answers with the source's id. */
async function prepare(source: Store, target: Store): Promise<string> {
  if (isInMemory(target))
    throw new DrayqError('--to is a store in memory, which ends with this command. Give a file or a server.');
  // Older tables are left alone, since they are in someone's use.
  await target.read({}).catch((error: unknown) => {
    if (error instanceof MissingTablesError) return target.migrate!();
    throw error;
  });
  await refuseIfWorkedOn(target);

  const lead = await clockLead(source, target);
  if (Math.abs(lead) > MOST_CLOCK_LEAD) {
    throw new DrayqError(
      `The clock of ${source.description} is ${formatDuration(Math.round(Math.abs(lead) / 1000) * 1000)} ${lead > 0 ? 'ahead of' : 'behind'} that of ${target.description}, so jobs would run at the wrong time. Set both clocks right.`,
    );
  }

  await writeRecords(source, [{ ...SOURCE_ID, expect: null, value: newId() }], true);
  const { records } = await source.read({ records: [SOURCE_ID, UNFINISHED_MOVE] });
  const [id, unfinished] = records;
  if (unfinished !== null) throw unfinishedMove(source);
  if ((await target.read({ records: [SOURCE_ID] })).records[0] === id)
    throw new DrayqError(
      `${target.description} is the config's own store, or a copy of it. Give another with --to.`,
    );
  return id!;
}

/** How far the source's clock is ahead of the target's, at least. Negative if it is behind. */
async function clockLead(source: Store, target: Store): Promise<number> {
  const { now: before } = await source.read({});
  const { now } = await target.read({});
  const { now: after } = await source.read({});
  return before > now ? before - now : Math.min(0, after - now);
}
