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
    testTimeout: 60_000,
    hookTimeout: 120_000,
    maxWorkers: 3,
    expect: { poll: { timeout: 20_000, interval: 20 } },
  },
});
