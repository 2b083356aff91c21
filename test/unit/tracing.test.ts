import { setTimeout as sleep } from 'node:timers/promises';
import { SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import Database from 'better-sqlite3';
import { createQueue, defineJob, schedule, StoreUnavailableError } from 'drayq';
import { sqliteStore } from 'drayq/sqlite';
import { createTestQueue } from 'drayq/testing';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { MemoryStore } from '../../src/store/memory/memory-store.ts';
import { aborted, latch, openQueue, queueWith } from '../support/queues.ts';

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
beforeEach(() => exporter.reset());

test('spans lead from the request through the push to each try', async () => {
  const tracer = trace.getTracer('app');
  const job = defineJob({
    name: 'job',
    retry: { backoff: [] },
    handle(_, { job }) {
      if (job.attempt === 1) throw new Error('again');
      tracer.startSpan('query').end();
    },
  });
  const queue = createTestQueue({ jobs: [job] });
  await tracer.startActiveSpan('request', (span) => queue.push(job).finally(() => span.end()));
  await queue.drain();

  const spans = exporter.getFinishedSpans();
  const nameOf = (id?: string) => spans.find((span) => span.spanContext().spanId === id)?.name;
  expect(
    spans.map((span) => [
      span.name,
      nameOf(span.parentSpanContext?.spanId),
      span.status.code === SpanStatusCode.ERROR,
    ]),
  ).toEqual([
    ['push job', 'request', false],
    ['request', undefined, false],
    ['run job', 'push job', true],
    ['query', 'run job', false],
    ['run job', 'push job', false],
  ]);
});

test('spans follow the conventions for messaging', async () => {
  const job = defineJob({
    name: 'job',
    queue: 'mail',
    retry: { tries: 1 },
    handle: () => Promise.reject(new RangeError('no')),
  });
  const queue = createTestQueue({ jobs: [job] });
  const id = await queue.push(job);
  await queue.drain();
  await queue.pushMany(job, [{}, {}]);

  const [push, run, batch] = exporter.getFinishedSpans();
  const common = {
    'messaging.system': 'drayq',
    'messaging.destination.name': 'mail',
    'messaging.drayq.job.name': 'job',
  };
  expect([push.kind, run.kind]).toEqual([SpanKind.PRODUCER, SpanKind.CONSUMER]);
  expect(push.attributes).toStrictEqual({
    ...common,
    'messaging.operation.name': 'push',
    'messaging.operation.type': 'send',
  });
  expect(batch.attributes).toStrictEqual({ ...push.attributes, 'messaging.batch.message_count': 2 });
  expect(run.attributes).toStrictEqual({
    ...common,
    'messaging.operation.name': 'run',
    'messaging.operation.type': 'process',
    'messaging.message.id': id,
    'messaging.drayq.job.attempt': 1,
    'error.type': 'RangeError',
  });
  expect(run.links.map(({ context }) => context.spanId)).toEqual([push.spanContext().spanId]);
});

test("a push's span lasts until the store has answered, and tells of its failure", async () => {
  const job = defineJob({ name: 'job', handle() {} });
  const store = new MemoryStore();
  const queue = createQueue({ store });
  onTestFinished(() => queue.close());
  const refused = latch();
  const add = vi.spyOn(store, 'add').mockImplementation(async () => {
    await refused.opened;
    throw new StoreUnavailableError('Down.');
  });

  const pushed = queue.push(job);
  await expect.poll(() => add.mock.calls.length).toBe(1);
  expect(exporter.getFinishedSpans()).toEqual([]);
  refused.open();
  await expect(pushed).rejects.toThrow('Down.');
  expect(exporter.getFinishedSpans()).toMatchObject([
    { status: { code: SpanStatusCode.ERROR }, attributes: { 'error.type': 'StoreUnavailableError' } },
  ]);
});

test('a schedule has a span for each run, and none for being set', async () => {
  const job = defineJob({ name: 'job', handle() {} });
  const queue = createTestQueue({ jobs: [job] });
  await queue.schedules.set('report', schedule(job, {}, { every: '1h' }));
  expect(exporter.getFinishedSpans()).toEqual([]);
  await queue.schedules.runNow('report');
  await queue.drain();
  expect(exporter.getFinishedSpans().map(({ name }) => name)).toEqual(['push job', 'run job']);
});

test("a try's span has the error that the job keeps", async () => {
  const once = { timeout: '10ms', retry: { tries: 1 } } as const;
  const child = defineJob({ name: 'unstorable', handle: () => () => {} });
  const jobs = [
    defineJob({ name: 'aborts', ...once, handle: (_, { signal }) => sleep(60_000, undefined, { signal }) }),
    defineJob({ name: 'returns', ...once, handle: (_, { signal }) => aborted(signal).catch(() => {}) }),
    defineJob({ name: 'drops-snooze', handle: (_, { snooze }) => void snooze('1h') }),
    defineJob({ name: 'snoozes', handle: (_, { snooze }) => snooze('1h') }),
    defineJob({ name: 'pauses', handle: (_, { step }) => step.sleep('nap', '1h') }),
    defineJob({ name: 'calls', handle: (_, { step }) => step.call('child', child).catch(() => {}) }),
    defineJob({
      name: 'fails-item',
      batch: { size: 1 },
      handleBatch: ([item]) => item.fail(new RangeError()),
    }),
  ];
  const { queue, work } = await openQueue('memory', { jobs: [...jobs, child] });
  for (const job of jobs) await queue.push(job);
  work();
  const tries = () => exporter.getFinishedSpans().filter(({ kind }) => kind === SpanKind.CONSUMER);
  await expect.poll(() => new Set(tries().map(({ name }) => name)).size).toBe(jobs.length + 1);

  const { ERROR, UNSET } = SpanStatusCode;
  expect(
    Object.fromEntries(
      tries().map(({ name, status, attributes }) => [name, [status.code, attributes['error.type']]]),
    ),
  ).toEqual({
    'run aborts': [ERROR, 'TimedOutError'],
    'run returns': [ERROR, 'TimedOutError'],
    'run drops-snooze': [ERROR, 'PermanentError'],
    'run snoozes': [UNSET, undefined],
    'run pauses': [UNSET, undefined],
    'run calls': [UNSET, undefined],
    'run unstorable': [ERROR, 'PermanentError'],
    'run fails-item': [ERROR, 'RangeError'],
  });
});

test("a batch's span is linked to the push of each of its jobs", async () => {
  const job = defineJob({ name: 'job', batch: { size: 3, wait: '1m' }, handleBatch() {} });
  const queue = createTestQueue({ jobs: [job] });
  await queue.push(job);
  await queue.pushMany(job, [{}, {}]);
  await queue.drain();

  const [one, two, run] = exporter.getFinishedSpans();
  expect(run.links.map(({ context }) => context.spanId)).toEqual(
    [one, two].map((push) => push.spanContext().spanId),
  );
  expect(run.attributes['messaging.batch.message_count']).toBe(3);
});

test('a push that a synchronous transaction refuses leaves no span open', async () => {
  const started = vi.spyOn(SimpleSpanProcessor.prototype, 'onStart');
  onTestFinished(() => started.mockRestore());
  const database = new Database(':memory:');
  const queue = queueWith({ store: sqliteStore({ database }) });
  const job = defineJob({ name: 'job', data: z.number().refine(async () => true) });
  expect(database.transaction(() => void queue.within(database).push(job, 1))).toThrow(/asynchronous/);
  await new Promise(setImmediate);
  expect(exporter.getFinishedSpans()).toHaveLength(started.mock.calls.length);
});

test.each(['push', 'pushMany'] as const)(
  'a %s whose data is refused has a span with the error',
  async (call) => {
    const job = defineJob({ name: 'job', data: z.number() });
    const queue = createTestQueue({ jobs: [job] });
    await expect(queue[call](job, ['text'] as never)).rejects.toThrow(/job: data/);
    expect(exporter.getFinishedSpans().map(({ status }) => status.code)).toEqual([SpanStatusCode.ERROR]);
  },
);
