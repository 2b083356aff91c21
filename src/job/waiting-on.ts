import { formatDuration } from '../support/duration.js';
import { count } from '../support/text.js';
import type { WaitingOn } from './queue.js';

export function describeWait(wait: WaitingOn): string {
  switch (wait.kind) {
    case 'rate-limit': {
      const { limit, cost } = wait;
      const per = formatDuration(limit.per);
      return cost === undefined
        ? `its rate limit of ${count(limit.max, 'start')} in ${per}`
        : `its rate limit of ${limit.max.toLocaleString('en')} in ${per}, of which it needs ${cost.toLocaleString('en')}`;
    }
    case 'concurrency':
      return `its limit of ${wait.limit.max} at a time`;
    case 'turn':
      return 'its turn';
    case 'batch':
      return 'its batch';
    case 'sleep':
      return `the end of the sleep ${wait.step}`;
    case 'signal':
      return `the signal ${wait.step}`;
    case 'children':
      return `the children of ${wait.step}, of which ${wait.ended} of ${wait.total} have ended`;
  }
}
