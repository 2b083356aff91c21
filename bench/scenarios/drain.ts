import { openContender } from '../contenders/contender.ts';
import { fill } from '../harness/jobs.ts';
import type { Figures, Trial } from '../harness/model.ts';
import { drainStored, sizedRounds } from '../harness/rounds.ts';
import { expectCount, profiled } from '../harness/timing.ts';

export async function measure(trial: Trial): Promise<Figures> {
  const contender = await openContender(trial);
  if (trial.options.beside) await (await import('../contenders/drayq.ts')).surround(trial);
  const others = await contender.unfinished();
  const figures = await sizedRounds(trial, async (jobs, isMeasured) => {
    await fill(trial, contender, jobs);
    const drain = (): ReturnType<typeof drainStored> => drainStored(trial, contender, { jobs, others });
    return isMeasured ? profiled(trial, drain) : drain();
  });
  expectCount('unfinished jobs', await contender.unfinished(), others);
  return figures;
}
