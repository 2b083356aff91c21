import { formatDuration } from '../support/duration.js';
import { count } from '../support/text.js';
import type { WaitingOn } from './queue.js';

export function describeWait(wait: WaitingOn): string {
  switch (wait.kind) {
    case 'rate-limit':
      return `its rate limit of ${count(wait.limit.max, 'start')} in ${formatDuration(wait.limit.per)}`;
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
