import { workerData } from 'node:worker_threads';
import { watch, type WatchdogData } from '../supervisor/child/watchdog.js';

watch(workerData as WatchdogData);
