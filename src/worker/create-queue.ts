import { StoreQueue, type Work } from '../client/queue.js';
import type { Config } from '../config/config.js';
import { readSettings } from '../config/settings.js';
import { Backend } from '../enqueue/backend.js';
import type { Queue } from '../job/queue.js';

/** Checks the config. It connects on first use. */
export function createQueue<Text extends string = string>(...given: [] | [config: Config<Text>]): Queue {
  return new StoreQueue(new Backend(readSettings(given.length > 0 ? given[0] : {})), work);
}

/** Loaded late, so that a process that only pushes does not pay for it. */
export const work: Work = async (...call) => (await import('./work.js')).work(...call);
