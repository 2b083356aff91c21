import { setTimeout as sleep } from 'node:timers/promises';
import { openContender } from '../contenders/contender.ts';
import { openDistant } from '../harness/distance.ts';
import { fill, Roll } from '../harness/jobs.ts';
import type { Figures, Trial } from '../harness/model.ts';
import { evenNoise, now, perSecond, profiled } from '../harness/timing.ts';

/** Jobs a second for several workers, each with its own connections, from the start of 30% of a backlog to that of its last job. */
export async function measure(trial: Trial): Promise<Figures> {
  const { concurrency = 1, handlerMs = 1, workers = 1 } = trial.options;
  const jobs = trial.smoke ? 10 : trial.options.jobs!;
  await fill(trial, await openContender(trial), jobs);
  const contender = await openDistant(trial);

  const roll = new Roll(jobs);
  const noise = evenNoise();
  const starts: number[] = [];
  for (let started = 0; started < workers; started++) {
    await contender.work(concurrency, async (payload) => {
      starts.push(now());
      roll.tick(payload);
      await sleep(Math.round(handlerMs * (0.5 + noise())));
    });
  }
  await profiled(trial, () => roll.complete);
  const measured = starts.slice(Math.round(0.3 * jobs));
  return { rate: perSecond(measured.length - 1, measured.at(-1)! - measured[0]!) };
}
