import type { Trial } from '../harness/model.ts';
import type { Contender } from './contender.ts';
import { open as openGraphile } from './graphile-worker.ts';

export function open(trial: Trial): Promise<Contender> {
  return openGraphile(trial, { localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 });
}
