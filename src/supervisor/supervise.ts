import * as read from '../support/options.js';

export interface Supervisor {
  /** Starts workers on the code that is now on disk. Rejects, and keeps the old ones, if it does not load. */
  reload(): Promise<void>;
  /** Resolves once the workers have ended, which takes up to their `grace`. */
  stop(): Promise<void>;
}

const readOptions = read.object({ config: read.text, supervisor: read.text });

/**
 * Runs the process tree of `drayq work` from inside the application. It resolves once the workers
 * work. `config` is the path of the config file, since each worker has to load it for itself.
 */
export function supervise(
  options: { config?: string; supervisor?: string } = {},
): Promise<Supervisor> & Supervisor {
  const started = (async (): Promise<Supervisor> => {
    const { config, supervisor } = readOptions(options, 'supervise:');
    const [{ Parent }, { findConfig }] = await Promise.all([
      import('./parent.js'),
      import('../config/load.js'),
    ]);
    const parent = await Parent.create(findConfig(config), { supervisor });
    await parent.start();
    return { reload: () => parent.reload(), stop: () => parent.stop() };
  })();
  return Object.assign(started, {
    reload: async () => (await started).reload(),
    stop: async () => (await started).stop(),
  });
}
