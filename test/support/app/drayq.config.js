import { readFileSync } from 'node:fs';
import { defineConfig } from 'drayq';

const { skew, isTerminal, ...settings } = JSON.parse(
  readFileSync(`${process.env.APP_FOLDER}/settings.json`, 'utf8'),
);
if (skew) {
  const { now } = Date;
  Date.now = () => now() + skew;
}
if (isTerminal) process.stdout.isTTY = true;

export default defineConfig({ jobs: () => import('./jobs.js'), backoff: [], ...settings });
