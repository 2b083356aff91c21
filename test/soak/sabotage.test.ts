import { cpSync, mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sabotage, SABOTAGES } from './sabotage.ts';

const BUILD = join(import.meta.dirname, '../../dist/esm');

// The soak is too long to run for each change, so a sabotage could be out of date without anybody knowing.
test.each(Object.keys(SABOTAGES))('the sabotage %s finds its place in the build', (name) => {
  const copy = mkdtempSync(join(process.env.DRAYQ_TEST_FOLDER!, 'sabotage-'));
  cpSync(BUILD, copy, { recursive: true, filter: (path) => path === BUILD || path.endsWith('.js') });
  expect(() => sabotage(copy, name)).not.toThrow();
});
