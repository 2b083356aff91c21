// The jobs of the application that the process tests run. Each notes what it does in a ledger file.
import { appendFileSync, existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineJob, unchecked } from 'drayq';

const folder = process.env.APP_FOLDER;
if (existsSync(`${folder}/broken`)) throw new Error('This release is broken');

function note(event, job, more) {
  const entry = {
    event,
    id: job.id,
    job: job.name,
    attempt: job.attempt,
    pid: process.pid,
    at: Date.now(),
    ...more,
  };
  appendFileSync(`${folder}/ledger`, `${JSON.stringify(entry)}\n`);
}

let ended = 0;

function noted(name, options, work) {
  return defineJob({
    name,
    data: unchecked(),
    ...options,
    async handle(data = {}, context) {
      note('start', context.job, { release: process.env.RELEASE });
      const result = await work(data, context);
      note('end', context.job);
      if (++ended === Number(process.env.DIE_AFTER)) process.kill(process.pid, 'SIGKILL');
      return result;
    },
  });
}

const isOpen = () => existsSync(`${folder}/open`);

async function untilOpen(signal) {
  while (!isOpen()) await sleep(10, null, { signal });
}

function blockUntilOpen(ms = Infinity) {
  const pause = new Int32Array(new SharedArrayBuffer(4));
  for (const until = Date.now() + ms; Date.now() < until && !isOpen();) Atomics.wait(pause, 0, 0, 10);
}

function untilOpenOrAborted(_, { signal, job }) {
  signal.addEventListener('abort', () => note('abort', job));
  return untilOpen(signal);
}

export const quick = noted('quick', {}, ({ ms }) => ms && sleep(ms));
export const held = noted('held', {}, () => untilOpen());
export const heedful = noted('heedful', {}, untilOpenOrAborted);
export const heedfulAlone = noted('heedful-alone', { concurrency: { max: 1 } }, untilOpenOrAborted);
/** Each writes something once it is told to end, well within its timeout. */
const timed = { timeout: '2s', retry: { tries: 1 } };
export const reporting = noted('reporting', timed, (_, { progress }) =>
  untilOpen().then(() => void progress(1)),
);
export const saving = noted('saving', timed, (_, { step }) => step.run('wait', () => untilOpen()));
export const postponing = noted('postponing', { retry: { backoff: '5m' } }, async (_, { queue }) => {
  await queue.later('5m', quick, {});
  throw new Error('Not yet');
});
export const echoing = noted('echoing', { retry: { tries: 1 } }, ({ text }, { log }) => {
  log.info({ field: text }, `message ${text}`);
  throw new Error(`error ${text}`);
});
export const blocking = noted('blocking', {}, ({ ms }) => blockUntilOpen(ms));
/** Like `held`, with a timeout that is shorter than that of the others. */
export const impatient = noted('impatient', { timeout: '500ms' }, () => untilOpen());
export const heldBatch = defineJob({
  name: 'held-batch',
  data: unchecked(),
  batch: { size: 5000 },
  retry: { tries: 3 },
  async handleBatch([{ job, data }]) {
    note('start', job);
    await (data.blocks ? blockUntilOpen() : untilOpen());
  },
});
export const poison = noted('poison', {}, async () => {
  await sleep(5);
  process.exit(3);
});
export const careless = noted('careless', {}, ({ ms }) => {
  void sleep(1).then(() => Promise.reject(new Error('Nobody waits for this')));
  return ms && sleep(ms);
});
/** Kills its process on its first two tries, and then behaves like `held` or kills it when told to. */
export const suspect = noted('suspect', {}, async ({ isGuilty }, { job }) => {
  if (job.attempt < 3) await sleep(50).then(() => process.exit(3));
  await untilOpen();
  if (isGuilty) process.exit(3);
});
/** Kills its process on its first try. On its last it waits for ever, behind an unhandled rejection. */
export const stranded = noted('stranded', { retry: { tries: 2 } }, (_, { job }) => {
  if (job.attempt === 1) process.exit(3);
  return new Promise(() => void Promise.reject(new Error('Nobody waits for this')));
});
/** Kills its process on its first try, and snoozes on its last until it is told to end. */
export const polling = noted('polling', { retry: { tries: 2 } }, (_, { job, snooze }) => {
  if (job.attempt === 1) process.exit(3);
  return isOpen() ? undefined : snooze('10ms');
});
export const glutton = noted('glutton', {}, () => {
  for (const hoard = []; ;) hoard.push(new Array(1e6).fill(1.5));
});
export const leaky = noted('leaky', {}, () => void (globalThis.leak ??= []).push(Buffer.alloc(300e6, 1)));
export const exclusive = noted('exclusive', { concurrency: { max: 1 } }, ({ ms }) =>
  ms ? sleep(ms) : untilOpen(),
);

export const capped = noted('capped', { concurrency: { max: 1000 } }, () => {});
export const rated = noted('rated', { rateLimit: { max: 100_000, per: '1s' } }, () => {});
export const fanning = noted('fanning', {}, ({ children }, { step }) =>
  step.all('children', quick, Array(children).fill({})).then(() => {}),
);
export const hoarding = noted('hoarding', { retry: { tries: 1 } }, async (_, { step, job }) => {
  await step.run('work', () => (note('step', job), 'x'.repeat(20_000)));
  await step.sleep('rest', '10ms');
  await step.all('children', quick, [{}, {}]);
});

export const stepped = defineJob({
  name: 'stepped',
  keep: '1h',
  retry: { tries: 9 },
  async handle(_, { step, job }) {
    const dieOnce = (point) => {
      if (existsSync(`${folder}/died ${point}`)) return;
      appendFileSync(`${folder}/died ${point}`, '');
      process.kill(process.pid, 'SIGKILL');
    };
    // Steps are asked for but not awaited before a death "during" them, so that it meets their writes.
    const around = async (name, start) => {
      dieOnce(`before ${name}`);
      const result = start();
      if (!existsSync(`${folder}/died during ${name}`)) await sleep(3).then(() => dieOnce(`during ${name}`));
      const value = await result;
      dieOnce(`after ${name}`);
      return value;
    };
    dieOnce('before run');
    const ran = await step.run('run', () => {
      dieOnce('during run');
      note('step', job);
      return 1;
    });
    await around('sleep', () => step.sleep('sleep', '50ms'));
    const signal = await around('waitFor', () => step.waitFor('go'));
    const one = await around('call', () => step.call('call', child, 10));
    return [ran, signal, one, await around('all', () => step.all('all', child, [20, 30]))];
  },
});
export const child = noted('child', { retry: { tries: 20 } }, (n) => n + 1);
