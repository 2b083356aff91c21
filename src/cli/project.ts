import type { Command } from 'commander';
import { Inspector } from '../client/inspector.js';
import { StoreQueue } from '../client/queue.js';
import { findConfig, loadProject } from '../config/load.js';
import { redactorFor } from '../config/redactor.js';
import { Backend } from '../enqueue/backend.js';
import { isInMemory } from '../store/in-memory.js';
import { DrayqError } from '../support/errors.js';
import { work } from '../worker/create-queue.js';
import { exit } from './output.js';

export function configPathOf(command: Command): string {
  return findConfig(command.optsWithGlobals<{ config?: string }>().config);
}

export async function openQueue(command: Command): Promise<StoreQueue> {
  const { settings, root } = await loadProject(configPathOf(command));
  return new StoreQueue(new Backend(settings, { root }), work);
}

/** The action of a command that uses the project's queue and then ends. It gets the queue, the arguments and the options. */
export function withQueue<Arguments extends unknown[]>(
  action: (queue: StoreQueue, ...rest: Arguments) => Promise<void>,
): (this: Command, ...rest: unknown[]) => Promise<void> {
  return async function (...rest) {
    const queue = await openQueue(this);
    await action(queue, ...(rest as Arguments));
    await queue.close();
    await exit();
  };
}

/** For a command that pushes a job and then ends. */
export function refuseStoreInMemory({ backend }: StoreQueue): void {
  if (isInMemory(backend.store))
    throw new DrayqError(
      'config: store is in memory, so the job would be lost when this command ends. Give a file or a server.',
    );
}

/** Finds and lists jobs with their `redact` paths hidden. */
export function redactingInspector({ backend }: StoreQueue): Inspector {
  return new Inspector(backend, redactorFor(backend.settings));
}

export interface JsonOption {
  json?: true;
}

export const JSON_OPTION = ['--json', 'print JSON'] as const;
