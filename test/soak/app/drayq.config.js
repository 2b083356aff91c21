import { defineConfig } from 'drayq';
import * as jobs from './jobs.js';
import { LEASE, TRIES, WORKERS } from './rules.js';

export default defineConfig({
  store: process.env.SOAK_STORE,
  jobs: Object.values(jobs),
  workers: WORKERS,
  concurrency: 100,
  tries: TRIES.default,
  backoff: ['100ms'],
  retryAfter: `${LEASE}ms`,
});
