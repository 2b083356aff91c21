import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { openQueue } from '../support/queues.ts';

/** A project on SQLite, whose job `failing` fails until `mend` is called. */
export async function openProject() {
  const opened = await openQueue('sqlite');
  const folder = mkdtempSync(join(process.env.DRAYQ_TEST_FOLDER!, 'dashboard-'));
  writeFileSync(
    join(folder, 'drayq.config.mjs'),
    `import { existsSync } from 'node:fs';
    import { defineJob, unchecked } from '${pathToFileURL('dist/esm/index.js')}';
    const failing = defineJob({ name: 'failing', data: unchecked(), keep: '1h', handle({ message }) {
      if (!existsSync('mended')) throw new Error(message);
      return 'delivered';
    } });
    export default { ...${JSON.stringify(opened.address)}, jobs: [failing], tries: 2, backoff: [] };`,
  );

  function run(args: string[], env = {}) {
    const child = spawn(process.execPath, [resolve('dist/esm/cli.js'), ...args], {
      cwd: folder,
      env: { ...process.env, ...env },
    });
    let output = '';
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
    const ended = once(child, 'close').then(([code]) => ({ code, output }));
    onTestFinished(async () => void (child.kill(), await ended));
    return { ended, output: () => output };
  }

  return {
    ...opened,
    run,
    mend: () => writeFileSync(join(folder, 'mended'), ''),
    async serve(args: string[] = [], env = {}) {
      const { output } = run(['dashboard', '--port', '0', ...args], env);
      await expect.poll(output).toMatch(/http:\S+/);
      return /http:\S+/.exec(output())![0];
    },
  };
}
