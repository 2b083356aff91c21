import { join } from 'node:path';
import { expect, test } from 'vitest';
import { compile } from '../support/compile.ts';

test('right data compiles, wrong data does not, and results keep their types', () => {
  expect(compile([join(import.meta.dirname, 'usage.ts')])).toEqual([]);
});
