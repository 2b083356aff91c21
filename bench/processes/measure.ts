import type { Trial } from '../harness/model.ts';
import { serve } from '../harness/processes.ts';

await serve(async (trial: Trial) => (await import(`../scenarios/${trial.scenario}.ts`)).measure(trial));
