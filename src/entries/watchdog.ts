import { parentPort, workerData } from 'node:worker_threads';
import { watch } from '../supervisor/child/watchdog.js';

watch(workerData as number, parentPort!);
