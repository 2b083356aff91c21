import type { Command } from 'commander';
import { policyFor, selectGroups, type Policy } from '../../config/groups.js';
import type { Settings } from '../../config/settings.js';
import type { JobSpec } from '../../job/spec.js';
import { formatDuration } from '../../support/duration.js';
import { DrayqError } from '../../support/errors.js';
import { count } from '../../support/text.js';
import { print, printJson } from '../output.js';
import { JSON_OPTION, withQueue, type JsonOption } from '../project.js';

interface Effective {
  setting: string;
  words: string;
  from: string;
}

export function addCheck(program: Command): void {
  program
    .command('check')
    .description("check the config and the store, and print every job's settings")
    .option(...JSON_OPTION)
    .action(
      withQueue(async (queue, { json }: JsonOption) => {
        const { loadRuntime, unservedBy } = await import('../../worker/work.js');
        const runtime = await loadRuntime(queue);
        const { settings, store } = queue.backend;
        const jobs = [...runtime.jobs.values()].map((job) => ({
          job: job.name,
          settings: describe(settings, job['~spec']),
        }));
        if (!json) {
          for (const job of jobs)
            print(
              job.job,
              ...job.settings.map(
                ({ setting, words, from }) => `  ${setting.padEnd(12)} ${words} (from ${from})`,
              ),
              '',
            );
        }

        await runtime.connect();
        const warnings = (await store.warnings?.()) ?? [];
        const unserved = unservedBy(runtime, selectGroups(settings, {}));
        if (json) printJson({ store: store.description, warnings, unserved, jobs });
        else print(`${store.description} answers.`, ...warnings.map((warning) => `Warning: ${warning}`));
        if (unserved.length > 0) {
          throw new DrayqError(
            `No supervisor takes jobs from: ${unserved.join(', ')}. Add each to the queues of a supervisor in the config.`,
          );
        }
      }),
    );
}

function describe(settings: Settings, job: JobSpec): Effective[] {
  const queue = job.queue ?? settings.queue;
  const { tries, backoff, timeout, retryFor, keep, keepFailed, origins } = policyFor(
    settings,
    job,
    queue,
    null,
  );
  const { expires, priority, unique, debounce, rateLimit, concurrency, fair, batch } = job;
  const scope = ({ key, name }: { key?: unknown; name?: string | undefined }): string =>
    `${key ? ' for each key' : ''}${name ? `, shared as ${name}` : ''}`;
  const own = {
    'retry.for': retryFor && `no retry later than ${formatDuration(retryFor)} after the first start`,
    expires: expires && `if not started ${formatDuration(expires)} after it fell due`,
    keepLog: job.keepLog && 'its last lines are kept',
    priority: priority && String(priority),
    unique:
      unique &&
      `until ${unique.until}, by ${unique.key ? 'its key' : 'its whole data'}${unique.for ? `, and for ${formatDuration(unique.for)} after it completes` : ''}`,
    debounce:
      debounce &&
      `${formatDuration(debounce.wait)} after the last push${debounce.maxWait ? `, ${formatDuration(debounce.maxWait)} at most` : ''}${scope(debounce)}`,
    rateLimit: rateLimit
      ?.map(({ max, cost, per, ...limit }) => {
        const most = typeof max === 'number' ? max : undefined;
        const starts = most === undefined ? 'a computed number of starts' : count(most, 'start');
        const amount = cost === undefined ? starts : `a cost of ${most ?? 'a computed sum'}`;
        return `${amount} in any ${formatDuration(per!)}${scope(limit)}`;
      })
      .join('; '),
    concurrency: concurrency
      ?.map(({ max, ordered, ...limit }) => {
        const most = typeof max === 'number' ? max : 'a computed number';
        return `${most} at a time${ordered ? ', in order' : ''}${scope(limit)}`;
      })
      .join('; '),
    fair: fair && `its keys take turns${fair.weight === undefined ? '' : ' by weight'}`,
    batch:
      batch &&
      `up to ${batch.size} together${batch.wait ? `, after ${formatDuration(batch.wait)} at most` : ''}${scope(batch)}`,
    onFailed: job.onFailed && 'runs when it is given up on',
  };
  return [
    {
      setting: 'queue',
      words: queue,
      from: job.queue ? 'the job' : queue === 'default' ? 'the default' : 'the config',
    },
    {
      setting: 'tries',
      words: tries === Infinity ? 'unlimited tries' : count(tries, 'try', 'tries'),
      from: origins.tries,
    },
    { setting: 'backoff', words: describeBackoff(backoff), from: origins.backoff },
    {
      setting: 'timeout',
      words: timeout === null ? 'none' : `${formatDuration(timeout)} for each try`,
      from: origins.timeout,
    },
    ...(keep
      ? [{ setting: 'keep', words: `for ${formatDuration(keep)} after it completes`, from: origins.keep }]
      : []),
    ...(keepFailed
      ? [
          {
            setting: 'keepFailed',
            words: `for ${formatDuration(keepFailed)} after it fails`,
            from: origins.keepFailed,
          },
        ]
      : []),
    ...Object.entries(own).flatMap(([setting, words]) => (words ? { setting, words, from: 'the job' } : [])),
  ];
}

function describeBackoff(backoff: Policy['backoff']): string {
  if (typeof backoff === 'function') return 'pauses as its function says';
  return backoff.length === 0
    ? 'no pause'
    : `pauses ${backoff.map((pause) => formatDuration(pause)).join(', then ')} between tries`;
}
