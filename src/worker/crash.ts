import { writeSync } from 'node:fs';
import type { JobError } from '../job/errors.js';
import { toJobError } from '../job/failure.js';
import { printable } from '../support/text.js';

/**
 * Ends the process on an uncaught error or rejection, as Node would. But Node prints the error's
 * properties, where HTTP clients keep a request's headers and body.
 */
export function exitOnCrash(report: (error: JobError) => void = () => {}): void {
  process.on('uncaughtExceptionMonitor', (thrown) => {
    // The application has a handler of its own.
    if (process.listenerCount('uncaughtException') > 0 || process.hasUncaughtExceptionCaptureCallback())
      return;
    const error = toJobError(thrown);
    try {
      report(error);
      writeSync(process.stderr.fd, `drayq: uncaught ${printable(error.stack ?? error.message)}\n`);
    } finally {
      process.exit(1);
    }
  });
}
