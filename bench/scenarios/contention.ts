import { QUEUE } from '../contenders/contender.ts';
import { open, PER_SECOND } from '../contenders/drayq.ts';
import { startFleet } from '../harness/fleet.ts';
import { fill } from '../harness/jobs.ts';
import type { Figures, Options, Trial } from '../harness/model.ts';
import { perSecond, scaled, until } from '../harness/timing.ts';

const CONCURRENCY = 50;

/** How much longer a backlog takes the whole fleet than one worker, when all share a limit or a parent. */
export async function measure(trial: Trial): Promise<Figures> {
  const jobs = scaled(trial, trial.options.jobs!);
  await open(trial);
  const fleet = await startFleet(trial);

  /** The times at which the jobs started. */
  async function drain(count: number, options: Options, isFanOut = false): Promise<number[]> {
    const contender = await open({ ...trial, options });
    await contender.queue.pause(QUEUE);
    await (isFanOut ? contender.fanOut!(count, () => {}) : fill(trial, contender, count));
    await contender.queue.resume(QUEUE);
    const { starts } = await fleet.collect(count);
    await until(async () => (await contender.unfinished()) === 0, 10);
    await contender.queue.close();
    return starts.map(({ at }) => at);
  }

  async function rateOf(workers: number, options: Options, isFanOut?: boolean): Promise<number> {
    await fleet.work(workers, CONCURRENCY, options);
    await drain(jobs / 2, options, isFanOut);
    const starts = await drain(jobs, options, isFanOut);
    return perSecond(jobs, starts.at(-1)! - starts[0]!);
  }

  async function compare(name: string, options: Options, isFanOut?: boolean): Promise<Figures> {
    const many = await rateOf(fleet.size, options, isFanOut);
    const one = await rateOf(1, options, isFanOut);
    return { [name]: many, [`${name}Slowdown`]: one / many };
  }

  const figures = {
    ...(await compare('plain', {})),
    ...(await compare('limit', { feature: 'one-limit' })),
    ...(await compare('fanOut', {}, true)),
  };
  const [first, last] = trial.smoke ? [0, 100] : [2 * PER_SECOND, 8 * PER_SECOND];
  await fleet.work(fleet.size, CONCURRENCY, { feature: 'per-second' });
  const starts = await drain(last + 1, { feature: 'per-second' });
  return {
    ...figures,
    percent: (perSecond(last - first, starts[last]! - starts[first]!) / PER_SECOND) * 100,
  };
}
