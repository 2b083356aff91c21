import type { NoData } from './data.js';
import type { BatchDeclaration, BatchHandler, BatchOptions } from './definition.js';
import type { Handler, JobDeclaration, JobOptions, ResultOf } from './definition.js';
import type { Job } from './job.js';
import type { SignalSchemas } from './signals.js';
import { handler as readHandler, readSpec, type JobSpec } from './spec.js';

/**
 * When no overload fits, the compiler explains only the last. That one has to know the keys of the others, or it
 * would blame `handle` or `batch` for any mistake.
 */
type AnyKind<Data, Signals extends SignalSchemas, Text extends string> =
  | { handle?: Handler<Data, unknown, Signals>; batch?: never; handleBatch?: never }
  | { batch: BatchOptions<Data, Text>; handleBatch?: BatchHandler<Data>; handle?: never };

/** Defines a job. Without `handle` it is a declaration: it can be pushed, and `implement` makes it workable. */
export function defineJob<
  Input = NoData | undefined,
  Data = NoData,
  Returned = unknown,
  Signals extends SignalSchemas = SignalSchemas,
  Text extends string = string,
>(
  options: JobOptions<Input, Data, Signals, Text> & { handle: Handler<Data, Returned, NoInfer<Signals>> },
): Job<Input, ResultOf<Returned>, Signals>;
export function defineJob<Input = NoData | undefined, Data = NoData, Text extends string = string>(
  options: JobOptions<Input, Data, never, Text> & {
    batch: BatchOptions<Data, Text>;
    handleBatch: BatchHandler<Data>;
  },
): Job<Input, void>;
export function defineJob<Input = NoData | undefined, Data = NoData, Text extends string = string>(
  options: JobOptions<Input, Data, never, Text> & { batch: BatchOptions<Data, Text> },
): BatchDeclaration<Input, Data>;
export function defineJob<
  Input = NoData | undefined,
  Data = NoData,
  Signals extends SignalSchemas = SignalSchemas,
  Text extends string = string,
>(
  options: JobOptions<Input, Data, Signals, Text> & AnyKind<Data, NoInfer<Signals>, Text>,
): JobDeclaration<Input, Data, Signals>;
export function defineJob(options: unknown): Job {
  const spec = readSpec(options);
  const handler = spec.handle ?? spec.handleBatch;
  if (handler) return jobOf(spec, handler);
  const implement = (handle: unknown): Job => jobOf(spec, readHandler(handle, `${spec.name}: the handler`));
  return Object.assign(jobOf(spec, undefined), { implement });
}

function jobOf(spec: JobSpec, handle: Job['~handle']): Job {
  return { name: spec.name, '~spec': spec, '~handle': handle };
}
