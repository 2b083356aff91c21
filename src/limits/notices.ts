import { readMeta } from '../job/meta.js';
import { settle } from '../lifecycle/settle.js';
import type { Store } from '../store/contract.js';
import { chunks } from '../support/async.js';
import { NOTICE_QUEUE, type Rule } from './rules.js';

/** Reading a notice twice does no harm, so its lease can be short and is never renewed. */
const LEASE = 3000;
const AT_ONCE = 200;
/** A write that names fewer lanes meets fewer others. */
const LANES_PER_WRITE = 250;

/** Opens the lanes that pushes have left notices for. Answers with how many it read, and when more fall due. */
export async function readNotices(store: Store, worker: string): Promise<{ read: number; nextIn: number }> {
  const take = { worker: `${worker}.notices`, queues: [NOTICE_QUEUE], limit: AT_ONCE, lease: LEASE };
  const { jobs, now, nextAt } = await store.exchange({ done: [], changes: [], take });
  const rules = new Map<string, Rule>();
  for (const { data } of jobs) for (const rule of JSON.parse(data) as Rule[]) rules.set(rule.lane, rule);

  // The notices go with the last of their lanes, so that a crash before that leaves them to be read again.
  const batches = [...chunks([...rules.values()], LANES_PER_WRITE)];
  const last = batches.pop();
  for (const noticed of batches) await settle(store, [], { noticed, isRepeatable: true });
  const read = jobs.map((job) => ({ job, meta: readMeta(job), set: null, ending: { result: undefined } }));
  if (read.length > 0) await settle(store, read, { noticed: last, isRepeatable: true });
  return { read: jobs.length, nextIn: nextAt === null ? Infinity : nextAt - now };
}
