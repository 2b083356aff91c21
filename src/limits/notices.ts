import { readMeta } from '../job/meta.js';
import { settle } from '../lifecycle/settle.js';
import type { Store } from '../store/contract.js';
import { NOTICE_QUEUE, type Rule } from './rules.js';

/** Reading a notice twice does no harm, so its lease can be short and is never renewed. */
const LEASE = 3000;
const AT_ONCE = 200;
const LANES_PER_WRITE = 200;

/** Opens the lanes that pushes have left notices for. Answers with how many it read, and when more fall due. */
export async function readNotices(store: Store, worker: string): Promise<{ read: number; nextIn: number }> {
  const take = { worker: `${worker}.notices`, queues: [NOTICE_QUEUE], limit: AT_ONCE, lease: LEASE };
  const { jobs, now, nextAt } = await store.exchange({ done: [], changes: [], take });
  const transitions = jobs.map((job) => ({
    job,
    meta: readMeta(job),
    set: null,
    noticed: JSON.parse(job.data) as Rule[],
  }));

  // Many notices often name the same few lanes, and a write that names fewer lanes meets fewer others.
  const lanes = new Set<string>();
  let start = 0;
  for (const [index, { noticed }] of transitions.entries()) {
    for (const { lane } of noticed) lanes.add(lane);
    if (lanes.size < LANES_PER_WRITE && index < transitions.length - 1) continue;
    await settle(store, transitions.slice(start, (start = index + 1)));
    lanes.clear();
  }
  return { read: jobs.length, nextIn: nextAt === null ? Infinity : nextAt - now };
}
