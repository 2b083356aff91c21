import { SpanStatusCode, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { defineJob } from 'drayq';
import { createTestQueue } from 'drayq/testing';
import { expect, test } from 'vitest';

test('spans lead from the request through the push to each try', async () => {
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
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
