import type * as OpenTelemetry from '@opentelemetry/api';
import { optionalPackage } from '../support/packages.js';
import type { RunningJob } from './context.js';
import type { JobError } from './errors.js';
import { toJobError } from './failure.js';

type Carrier = Record<string, string>;

/** Where OpenTelemetry's API keeps what the application has registered. */
const REGISTERED = Symbol.for('opentelemetry.js.api.1');

let loaded: { api: typeof OpenTelemetry | undefined } | undefined;

/** The API, once the application has set up tracing. Until then a job pays one property lookup. */
function tracing(): typeof OpenTelemetry | undefined {
  if (!(globalThis as { [REGISTERED]?: { trace?: unknown } })[REGISTERED]?.trace) return undefined;
  return (loaded ??= { api: optionalPackage('@opentelemetry/api') }).api;
}

export function isTracing(): boolean {
  return tracing() !== undefined;
}

const OPERATION_TYPES = { push: 'send', run: 'process' };

/** By OpenTelemetry's conventions for messaging, which put a system's own attributes under its name. */
function attributes(name: string, queue: string, operation: 'push' | 'run'): OpenTelemetry.Attributes {
  return {
    'messaging.system': 'drayq',
    'messaging.destination.name': queue,
    'messaging.operation.name': operation,
    'messaging.operation.type': OPERATION_TYPES[operation],
    'messaging.drayq.job.name': name,
  };
}

/** Starts the span of a push, and gives the context for its jobs to carry. Only a batch has a `batchSize`. */
export type TracePush = (name: string, queue: string, batchSize?: number) => Carrier | undefined;

function startingSpan(onStart: (span: OpenTelemetry.Span) => void): TracePush {
  return (name, queue, batchSize) => {
    const api = tracing();
    if (!api) return undefined;
    const span = api.trace.getTracer('drayq').startSpan(`push ${name}`, {
      kind: api.SpanKind.PRODUCER,
      attributes: { ...attributes(name, queue, 'push'), 'messaging.batch.message_count': batchSize },
    });
    const carrier: Carrier = {};
    api.propagation.inject(api.trace.setSpan(api.context.active(), span), carrier);
    onStart(span);
    return carrier;
  };
}

/** For jobs that are stored as part of another write, such as a step or a tick. */
export const markPush = startingSpan((span) => span.end());

/** The span lasts until `push` has its answer. It has only the name of an error, whose message may quote the data. */
export function tracePush<Result>(push: (trace: TracePush) => Promise<Result>): Promise<Result> {
  let span: OpenTelemetry.Span | undefined;
  const fail = (error: unknown): never => {
    span?.setAttribute('error.type', toJobError(error).name);
    span?.setStatus({ code: tracing()!.SpanStatusCode.ERROR }).end();
    throw error;
  };
  try {
    return push(startingSpan((started) => (span = started))).then((result) => (span?.end(), result), fail);
  } catch (error) {
    return fail(error);
  }
}

/** Ends the span of a try, with the error that the job keeps if the try has failed. */
export type EndSpan = (error: JobError | undefined) => void;

/** Runs a try in a span under that of its first push. `carriers` has what each of its jobs carries. */
export function traceTry<Result>(
  job: RunningJob,
  carriers: readonly (Carrier | undefined)[],
  batchSize: number | undefined,
  run: (end: EndSpan) => Result,
): Result {
  const api = tracing()!;
  const contexts = carriers.map((carrier = {}) => api.propagation.extract(api.ROOT_CONTEXT, carrier));
  const pushes = contexts.flatMap((context) => api.trace.getSpanContext(context) ?? []);
  const options = {
    kind: api.SpanKind.CONSUMER,
    // The jobs of one pushMany share a span.
    links: [...new Map(pushes.map((context) => [context.spanId, { context }])).values()],
    attributes: {
      ...attributes(job.name, job.queue, 'run'),
      'messaging.message.id': job.id,
      'messaging.drayq.job.attempt': job.attempt,
      'messaging.batch.message_count': batchSize,
    },
  };
  return api.trace.getTracer('drayq').startActiveSpan(`run ${job.name}`, options, contexts[0]!, (span) =>
    run((error) => {
      if (error) {
        span.setAttribute('error.type', error.name);
        span.recordException(error);
        span.setStatus({ code: api.SpanStatusCode.ERROR, message: error.message });
      }
      span.end();
    }),
  );
}
