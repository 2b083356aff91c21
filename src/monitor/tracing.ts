import type * as OpenTelemetry from '@opentelemetry/api';
import type { RunningJob } from '../job/context.js';
import { toJobError } from '../job/failure.js';
import { optionalPackage } from '../support/packages.js';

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

function attributes(name: string, queue: string, operation: 'send' | 'process'): OpenTelemetry.Attributes {
  return {
    'messaging.system': 'drayq',
    'messaging.destination.name': queue,
    'messaging.operation.type': operation,
    'drayq.job.name': name,
  };
}

/** Marks a push with a span, and gives the context for its jobs to carry. */
export function tracePush(name: string, queue: string): Carrier | undefined {
  const api = tracing();
  if (!api) return undefined;
  const span = api.trace
    .getTracer('drayq')
    .startSpan(`push ${name}`, { kind: api.SpanKind.PRODUCER, attributes: attributes(name, queue, 'send') });
  const carrier: Carrier = {};
  api.propagation.inject(api.trace.setSpan(api.context.active(), span), carrier);
  span.end();
  return carrier;
}

/** Runs a try in a span under that of its push. */
export function traceTry<Result>(
  job: RunningJob,
  carrier: Carrier | undefined,
  run: () => Promise<Result>,
): Promise<Result> {
  const api = tracing()!;
  const options = {
    kind: api.SpanKind.CONSUMER,
    attributes: {
      ...attributes(job.name, job.queue, 'process'),
      'messaging.message.id': job.id,
      'drayq.job.attempt': job.attempt,
    },
  };
  const parent = api.propagation.extract(api.ROOT_CONTEXT, carrier ?? {});
  return api.trace.getTracer('drayq').startActiveSpan(`run ${job.name}`, options, parent, async (span) => {
    try {
      return await run();
    } catch (thrown) {
      const error = toJobError(thrown);
      span.recordException(error);
      span.setStatus({ code: api.SpanStatusCode.ERROR, message: error.message });
      throw thrown;
    } finally {
      span.end();
    }
  });
}
