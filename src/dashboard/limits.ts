import { jobsAtHand } from '../config/jobs-at-hand.js';
import type { Backend } from '../enqueue/backend.js';
import { readUse } from '../features/limits/in-use.js';
import { currentRules, type Rule } from '../job/limits.js';
import { countBacklogs } from './backlogs.js';
import { nameKey } from './key-names.js';
import type { KeyRow, Limits } from './protocol.js';

const BACKLOGS_SHOWN = 50;

/** What is slow to find out about the keys. */
export interface LongestBacklogs extends Pick<Limits, 'partial' | 'hasMore'> {
  keys: (Omit<KeyRow, 'limits'> & { rules: Rule[] })[];
}

/** A key that the same jobs have for several limits is listed once. */
export async function findLongestBacklogs(backend: Backend): Promise<LongestBacklogs> {
  const store = backend.storeFor('Limits', 'lanes');
  const { backlogs, partial } = await countBacklogs(store);
  const longest = backlogs.slice(0, BACKLOGS_SHOWN);
  const ids = [...new Set(longest.map(({ sampleId }) => sampleId))];
  const samples = new Map((await store.read({ jobs: ids })).jobs.map((job) => [job?.id, job]));
  const definitions = jobsAtHand(backend.settings);

  const keys = new Map<string, LongestBacklogs['keys'][number]>();
  for (const { rule, sampleId, count, since, jobs, queues } of longest) {
    const sample = samples.get(sampleId);
    // The last of its jobs has run meanwhile.
    if (!sample) continue;
    const spec = definitions.get(sample.name)?.['~spec'];
    const key = await nameKey(backend, spec, sample, rule);
    const id = JSON.stringify([sampleId, count, key]);
    const row = keys.get(id) ?? {
      key,
      sampleId,
      count,
      since,
      jobs: [...jobs],
      queues: [...queues],
      rules: [],
      isFair: false,
    };
    keys.set(id, row);
    if (rule) row.rules.push((spec && currentRules([rule], spec)[0]) ?? rule);
    else row.isFair = true;
  }
  return { keys: [...keys.values()], partial, hasMore: backlogs.length > longest.length };
}

export async function withUse({ store }: Backend, keys: LongestBacklogs['keys']): Promise<KeyRow[]> {
  const uses = await readUse(
    store,
    keys.flatMap(({ rules }) => rules),
  );
  return keys.map(({ rules, ...row }) => ({
    ...row,
    limits: rules.map(({ id, max, per }) => ({
      ...uses.shift()!,
      name: typeof id === 'string' ? id : null,
      max,
      per: per ?? null,
    })),
  }));
}
