import { QUEUE } from '../contenders/contender.ts';
import { CROWD, open, surround } from '../contenders/drayq.ts';
import type { Figures, Trial } from '../harness/model.ts';
import { expectCount, perSecond, profiled, scaled, timeOf } from '../harness/timing.ts';

export async function measure(trial: Trial): Promise<Figures> {
  const { queue } = await open(trial);
  await surround(trial);
  const failedInEach = scaled(trial, CROWD.failed) / 2;
  const rateOf = async (change: () => Promise<number>): Promise<number> =>
    perSecond(failedInEach, await timeOf(async () => expectCount('jobs', await change(), failedInEach)));
  await queue.jobs({ limit: 1 });
  return profiled(trial, async () => ({
    jobs: await timeOf(() => queue.jobs()),
    failed: await timeOf(() => queue.jobs({ state: 'failed' })),
    counts: await timeOf(() => queue.counts()),
    retry: await rateOf(() => queue.retry('all', { queue: QUEUE })),
    forget: await rateOf(() => queue.forget('all')),
  }));
}
