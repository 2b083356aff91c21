import { createInterface } from 'node:readline/promises';
import type { Command } from 'commander';
import type { StoreQueue } from '../../client/queue.js';
import { steerQueue } from '../../client/steering.js';
import type { Filter } from '../../features/steering/filter.js';
import { steer, type Action, type Steered } from '../../features/steering/steer.js';
import type { JobState } from '../../job/queue.js';
import { when } from '../../support/duration.js';
import { DrayqError } from '../../support/errors.js';
import { count } from '../../support/text.js';
import { catchUp } from '../../transactions/outbox/catch-up.js';
import { targetOf, warnOfUnknownNames, withFilterOptions } from '../filter-options.js';
import { print, printJson, withProgress } from '../output.js';
import { JSON_OPTION, withQueue, type JsonOption } from '../project.js';
import { findOrRefuse } from './show.js';

type Options = JsonOption & Filter & { yes?: true };
type Target = string | Filter;
type Verb = Action['verb'];

/** What is printed, and the key in JSON. */
const DONE: Record<Verb, [word: string, key: string]> = {
  retry: ['Retried', 'retried'],
  forget: ['Forgot', 'forgotten'],
  cancel: ['Cancelled', 'cancelled'],
  reschedule: ['Rescheduled', 'rescheduled'],
  purge: ['Purged', 'purged'],
};

/** Commands that change one job, or all jobs of a filter. */
export function addJobActions(program: Command): void {
  const command = (usage: string, description: string): Command =>
    withFilterOptions(program.command(usage).description(description)).option(...JSON_OPTION);

  for (const [verb, argument, description] of [
    ['retry', '[id|all]', 'give failed or cancelled jobs their tries again'],
    ['forget', '[id|all]', 'delete jobs that have ended'],
    ['cancel', '[id]', 'stop waiting or running jobs, and their children'],
  ] as const) {
    command(`${verb} ${argument}`, description).action(
      withQueue((queue, id: string | undefined, options: Options) =>
        act(queue, { verb }, targetOf(verb, id, options), options),
      ),
    );
  }

  command('reschedule <id|when> [when]', 'make jobs that wait to start due after a wait or at a time')
    .usage('[options] [id] <when>')
    .action(
      withQueue((queue, first: string, second: string | undefined, options: Options) => {
        const hint = ' Then give the time as one word, such as 2h or now.';
        const target = targetOf('reschedule', second === undefined ? undefined : first, options, hint);
        const time = second ?? first;
        const to = when(time === 'now' ? 0 : time, 'reschedule: the time');
        return act(queue, { verb: 'reschedule', to }, target, options);
      }),
    );

  command('purge [id]', 'cancel and delete jobs in any state')
    .option('--yes', 'do not ask')
    .action(
      withQueue(async (queue, id: string | undefined, options: Options) => {
        const target = targetOf('purge', id, options);
        if (options.yes) return act(queue, { verb: 'purge' }, target, options);
        // Jobs that are pushed while the question is open have not been counted, so they stay.
        const store = queue.backend.storeFor('purge', 'records');
        await catchUp(queue.backend);
        const { now: began } = await store.read({});
        const found = typeof target === 'string' ? await findOrRefuse(queue, target) : undefined;
        await confirmPurge(found ? 1 : await queue.count(target as Filter));
        const purged = await withProgress('Purged', (onProgress) =>
          steer(store, { verb: 'purge' }, found?.id ?? target, { began, onProgress }),
        );
        report('purge', target, purged, options);
        if (purged.done === 0) await warnOfUnknownNames(queue, options);
      }),
    );
}

async function act(queue: StoreQueue, action: Action, target: Target, options: Options): Promise<void> {
  const steered = await withProgress(DONE[action.verb][0], (onProgress) =>
    steerQueue(queue.backend, action, target, { onProgress }),
  );
  if (typeof target === 'string' && steered.done === 0) {
    const { state } = await findOrRefuse(queue, target);
    throw steered.refusal ?? new DrayqError(whyNot(action.verb, target, state));
  }
  report(action.verb, target, steered, options);
  if (steered.done === 0) await warnOfUnknownNames(queue, options);
}

function report(verb: Verb, target: Target, { done, duplicates }: Steered, { json }: Options): void {
  const [word, key] = DONE[verb];
  if (verb === 'cancel' && typeof target === 'string')
    return json ? printJson({ cancelled: true }) : print(`Cancelled ${target}.`);
  if (json) return printJson({ [key]: done, ...(verb === 'retry' && { duplicates }) });
  print(`${word} ${count(done, 'job')}.`);
  if (duplicates > 0)
    print(`Left ${count(duplicates, 'job')} whose unique or debounce key has gone to another job.`);
}

function whyNot(verb: Verb, id: string, state: JobState): string {
  if (verb === 'cancel')
    return `Job ${id} has ${state === 'cancelled' ? 'been cancelled' : state} already, so there is nothing to cancel.`;
  if (verb === 'reschedule')
    return `Job ${id} is ${state}, and only jobs that are pending, delayed or held back by a limit are rescheduled.`;
  const rule =
    verb === 'retry' ? 'failed and cancelled jobs are retried' : 'jobs that have ended are forgotten';
  const fix = state === 'completed' ? 'Push it again to repeat it.' : `To stop it: drayq cancel ${id}`;
  return `Job ${id} is ${state}, and only ${rule}. ${fix}`;
}

async function confirmPurge(jobs: number): Promise<void> {
  if (jobs === 0) return;
  process.stderr.write(`This deletes ${count(jobs, 'job')} for good. Go on? [y/N] `);
  const lines = createInterface({ input: process.stdin, terminal: false });
  const { value: answer = '' } = (await lines[Symbol.asyncIterator]().next()) as { value?: string };
  lines.close();
  if (!process.stdin.isTTY) process.stderr.write('\n');
  if (!/^y(es)?$/i.test(answer.trim()))
    throw new DrayqError('Nothing was purged. Answer y, or add --yes to purge without being asked.');
}
