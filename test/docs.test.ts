import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { compile } from './support/compile.ts';
import { ROOT } from './support/processes.ts';

const names = ['README.md', ...readdirSync(join(ROOT, 'docs')).map((name) => `docs/${name}`)];
const pages = names
  .filter((name) => name.endsWith('.md'))
  .map((name) => ({ path: join(ROOT, name), text: readFileSync(join(ROOT, name), 'utf8') }));

/** What samples use without introducing it. */
const GIVEN = `
  import type { Config, Job, Queue } from 'drayq';
  declare global {
    const queue: Queue;
    const config: Config;
    const sendWelcomeEmail: Job<{ userId: number; locale?: string }, void>;
  }`;

test('every TypeScript sample compiles', () => {
  const samples = pages.flatMap(({ path, text }) =>
    [...text.matchAll(/^```ts\n([^]*?)^```/gm)].map(
      ([, code], index) => [`${path}.${index + 1}.ts`, code] as const,
    ),
  );
  expect(samples.length).toBeGreaterThan(15);
  expect(compile([], new Map([...samples, [join(ROOT, 'docs/given.ts'), GIVEN]]))).toEqual([]);
});

test('every link within the project leads somewhere', () => {
  const targets = pages.flatMap(({ path, text }) =>
    [...text.matchAll(/\]\((?!https?:|#)([^)#]+)/g)].map(([, link]) => join(dirname(path), link)),
  );
  expect(targets.length).toBeGreaterThan(30);
  expect(targets.filter((target) => !existsSync(target))).toEqual([]);
});
