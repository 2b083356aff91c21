import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const entries = fileURLToPath(new URL('src/entries', import.meta.url));

export default defineConfig({
  resolve: {
    alias: [
      { find: /^drayq$/, replacement: `${entries}/index.ts` },
      { find: /^drayq\/(\w+)$/, replacement: `${entries}/$1.ts` },
    ],
  },
  test: {
    globalSetup: 'test/support/global-setup.ts',
    include: ['test/**/*.test.ts'],
    // A file that is only about servers has no tests on a machine without them.
    passWithNoTests: !process.env.CI,
    testTimeout: 60_000,
    hookTimeout: 120_000,
    maxWorkers: 3,
    // Of the tests' own processes. What only runs in a worker's process or the browser is not counted.
    coverage: { include: ['src/**/*.ts'], exclude: ['src/dashboard/ui'], reporter: ['text-summary', 'html'] },
    expect: { poll: { timeout: 20_000, interval: 20 } },
  },
});
