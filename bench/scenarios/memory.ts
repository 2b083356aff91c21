import { openContender } from '../contenders/contender.ts';
import type { Figures, Trial } from '../harness/model.ts';
import { runProcess } from '../harness/processes.ts';
import { drainStored } from '../harness/rounds.ts';
import { expectCount, profiled, scaled } from '../harness/timing.ts';

/** The peak resident size of a process that only works. Another one pushes. */
export async function measure(trial: Trial): Promise<Figures> {
  const jobs = scaled(trial, trial.options.jobs!);
  await runProcess('fill', { ...trial, count: jobs });
  const contender = await openContender(trial);
  let peak = 0;
  const onJob = (n: number): void => {
    if (n % 1000 === 0) peak = Math.max(peak, process.memoryUsage.rss());
  };
  const drained = await profiled(trial, () => drainStored(trial, contender, { jobs, onJob }));
  expectCount('unfinished jobs', await contender.unfinished(), 0);
  return { megabytes: peak / 2 ** 20, ...drained };
}
