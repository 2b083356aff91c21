import { join } from 'node:path';
import { expect, test } from 'vitest';
import { compile } from '../support/compile.ts';

test('right data compiles, wrong data does not, and results keep their types', () => {
  expect(compile([join(import.meta.dirname, 'usage.ts')])).toEqual([]);
});

test('the compiler names the mistake in a definition, and not its handle or batch', () => {
  const source = `import { defineJob } from 'drayq';
    defineJob({ name: 'a', handle() {}, retries: 3 });
    defineJob({ name: 'b', batch: { size: '3' }, handleBatch() {} });`;
  expect(compile([], new Map([[join(import.meta.dirname, 'mistakes.ts'), source]]))).toEqual([
    expect.stringContaining("'retries' does not exist"),
    expect.stringContaining("'string' is not assignable to type 'number'"),
  ]);
});
