import { setTimeout as sleep } from 'node:timers/promises';
import { openContender } from '../contenders/contender.ts';
import { payloadMaker } from '../harness/jobs.ts';
import type { Trial } from '../harness/model.ts';
import { serve } from '../harness/processes.ts';
import { now } from '../harness/timing.ts';

// Each job carries the time of its push. The gaps vary, so as not to fall in step with a poll.
await serve(async (trial: Trial & { count: number }) => {
  const contender = await openContender(trial);
  const { text } = payloadMaker(trial)(0);
  for (let n = 0; n < trial.count; n++) {
    await sleep(15 + ((n * 17) % 40));
    await contender.push({ n, text: String(now()).padEnd(text.length) });
  }
  // A contender may wake its workers just after the push has resolved.
  await sleep(100);
  return {};
});
