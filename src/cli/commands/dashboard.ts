import type { Command } from 'commander';
import type { ServeOptions } from '../../dashboard/serve.js';
import { text, wholeNumber } from '../../support/options.js';
import { exit, print } from '../output.js';
import { openQueue } from '../project.js';

export function addDashboard(program: Command): void {
  program
    .command('dashboard')
    .description('serve the dashboard')
    .option('--port <port>', '0 takes any free one', (value) => wholeNumber(0, 65_535)(value, '--port'), 4545)
    .option(
      '--host <address>',
      'any but loopback needs DRAYQ_DASHBOARD_USERNAME and DRAYQ_DASHBOARD_PASSWORD',
      (value) => text(value, '--host'),
      '127.0.0.1',
    )
    .option('--read-only', 'show everything and change nothing')
    .action(async (options: ServeOptions, command: Command) => {
      const { serveDashboard } = await import('../../dashboard/serve.js');
      const url = await serveDashboard(await openQueue(command), options);
      // As a container's first process it would otherwise ignore these.
      for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => void exit(0));
      print(`The dashboard is at ${url}${options.readOnly ? ' (read-only)' : ''}`);
    });
}
