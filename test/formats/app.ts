// The application that wrote the fixtures and that reads them. Names, keys and steps are stored, so they must stay.
import { defineJob, PermanentError, schedule, unchecked, type JobContext } from 'drayq';

/** Waits of a minute have passed when a fixture is read. These have not. */
export const FAR_OFF = new Date('2120-01-01T00:00:00Z');
const keep = '5200w';

export const AWKWARD = { text: `it's "ü" \\ 🚚\n`, list: [1.5, null, true] };
export const BULKY = 'bulky '.repeat(350);

/** `era` shows in results and decides what fails, to tell what was stored from what ran today. */
export function application(era: 'then' | 'now') {
  const ran: unknown[][] = [];
  const define = (
    name: string,
    options: object,
    work: (data: unknown, context: JobContext) => unknown = () => era,
  ) =>
    defineJob({
      name,
      data: unchecked<unknown>(),
      ...options,
      async handle(data, context) {
        const result = await work(data, context);
        ran.push([name, data, context.job.attempt]);
        return result;
      },
    });
  const failsThen = (error: Error) => () => (era === 'then' ? Promise.reject(error) : era);
  const stepped = (name: string, pause: (step: JobContext['step']) => Promise<unknown>) =>
    define(name, { keep }, async (_, { step, progress }) => {
      const first = await step.run('first', () => progress({ era }).then(() => era));
      return [first, (await pause(step)) ?? null];
    });

  const child = define('child', {}, (data, { snooze }) => {
    if (era === 'then' && data === 'late') return snooze('1m');
    if (data === 'bad') throw new PermanentError(`bad ${era}`);
    return `${data} ${era}`;
  });
  const jobs = {
    child,
    plain: define('plain', {}),
    kept: define('kept', { keep }),
    expiring: define('expiring', { expires: '1m' }),
    retrying: define('retrying', { retry: { backoff: ['1m'] } }, failsThen(new Error('Not yet'))),
    failing: define(
      'failing',
      { onFailed: (data: unknown) => void ran.push(['onFailed', data]) },
      failsThen(new PermanentError('No such account')),
    ),
    unique: define('unique', { unique: { until: 'finished' } }),
    uniqueUntilStarted: define('unique-until-started', { unique: { until: 'started' } }),
    debounced: define('debounced', { debounce: { wait: '1m', maxWait: '2m', key: () => 'one' } }),
    ordered: define('ordered', { concurrency: { max: 1, ordered: true } }),
    rated: define('rated', { rateLimit: { max: 2, per: '1m' } }),
    sleeping: stepped('sleeping', (step) => step.sleep('nap', '1m')),
    waiting: stepped('waiting', (step) => step.waitFor('approval')),
    timingOut: stepped('timing-out', (step) => step.waitFor('approval', { timeout: '1m' })),
    calling: stepped('calling', (step) => step.call('one', child, 'late')),
    fanning: stepped('fanning', (step) => step.all('many', child, ['early', 'late'])),
    settling: stepped('settling', async (step) =>
      (await step.allSettled('many', child, ['bad', 'late'])).map(({ status }) => status),
    ),
    tick: define('tick', {}),
  };
  const entries = [schedule(jobs.tick, 'yearly', { cron: '0 0 1 1 *' })];
  return { ran, jobs, config: { jobs: Object.values(jobs), schedule: entries, backoff: [] } };
}
