import { openContender } from '../contenders/contender.ts';
import { fill } from '../harness/jobs.ts';
import type { Trial } from '../harness/model.ts';
import { serve } from '../harness/processes.ts';

await serve(async (trial: Trial & { count: number }) => {
  await fill(trial, await openContender(trial), trial.count);
  return {};
});
