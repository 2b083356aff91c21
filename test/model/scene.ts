// Jobs that note their starts, on a simulated clock.
import { defineJob, unchecked } from 'drayq';
import { range } from '../support/queues.ts';
import { Simulation, wait } from './simulation.ts';

export type Work = {
  tenant?: string | number;
  user?: string;
  region?: number;
  weight?: number;
  cost?: number;
  max?: number;
  pushedAt?: number;
};

export const data = unchecked<Work>();
export const tenant = (work: Work) => work.tenant!;
export const cost = (work: Work) => work.cost!;
export const many = (length: number, work: Work = {}) => range(length).map(() => work);

export function scene(latency = 0) {
  const simulation = new Simulation(() => latency);
  const starts: (Work & { name: string; at: number })[] = [];
  const queue = simulation.open({});
  return {
    simulation,
    queue,
    starts,
    startsOf: (name: string) => starts.filter((start) => start.name === name),
    longestWait: () => Math.max(...starts.map(({ at, pushedAt = at }) => at - pushedAt)),
    define: (name: string, options: object, lasts = 0) =>
      defineJob({
        name,
        data,
        ...options,
        handle: (work) => (starts.push({ name, at: simulation.now, ...work }), wait(lasts)),
      }),
    push: (job, works: Work[]) => simulation.finish(queue.pushMany(job, works)),
    work: (jobs, options = {}) => simulation.startWorker({ jobs }, { concurrency: 10, ...options }),
  };
}
