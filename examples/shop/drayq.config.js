import { defineConfig } from 'drayq';
import { createServices } from './services.js';

export default defineConfig({
  store: process.env.SHOP_STORE ?? 'sqlite:.drayq/jobs.db',
  jobs: () => import('./jobs.js'),
  services: createServices,
  supervisors: {
    orders: { queues: ['default'], workers: 2, concurrency: 5 },
    mail: { queues: ['mail'], concurrency: 10 },
  },
});
