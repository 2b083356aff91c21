const ID_LENGTH = 64;
const FIELDS = 4;
const [SERIAL, DEADLINE, TIMEOUT, LENGTH] = [0, 1, 2, 3];

/** The same clock in every thread. */
export function monotonic(): number {
  return Number(process.hrtime.bigint() / 1_000_000n);
}

export interface RunningTry {
  /** Its place in the memory. */
  index: number;
  /** Of its job, or of the first in its batch. */
  id: string;
  timeout: number;
  deadline: number;
}

/** Memory in which a worker notes its heartbeat and its running jobs, for a thread to read while it is blocked. */
export class SharedStatus {
  readonly memory: SharedArrayBuffer;
  readonly #lastBeat: Float64Array;
  readonly #fields: Float64Array;
  readonly #ids: Buffer;
  readonly #free: number[];
  #serial = 0;

  constructor(capacity: number, memory = new SharedArrayBuffer(8 + capacity * (FIELDS * 8 + ID_LENGTH))) {
    this.memory = memory;
    this.#lastBeat = new Float64Array(memory, 0, 1);
    this.#fields = new Float64Array(memory, 8, capacity * FIELDS);
    this.#ids = Buffer.from(memory, 8 + this.#fields.byteLength);
    this.#free = Array.from({ length: capacity }, (_, index) => index);
  }

  beat(): void {
    this.#lastBeat[0] = monotonic();
  }

  get lastBeat(): number {
    return this.#lastBeat[0]!;
  }

  /** Answers with the index to `remove`. */
  add(id: string, timeout: number | null): number {
    const index = this.#free.pop()!;
    const at = index * FIELDS;
    this.#fields[at + LENGTH] = this.#ids.write(id, index * ID_LENGTH, 'latin1');
    this.#fields[at + TIMEOUT] = timeout ?? 0;
    this.#fields[at + DEADLINE] = timeout === null ? Infinity : monotonic() + timeout;
    this.#fields[at + SERIAL] = ++this.#serial;
    return index;
  }

  setDeadline(index: number, delay: number): void {
    this.#fields[index * FIELDS + DEADLINE] = monotonic() + delay;
  }

  remove(index: number): void {
    this.#fields[index * FIELDS + SERIAL] = 0;
    this.#free.push(index);
  }

  /** The running jobs whose deadline is not after `until`, the latest start first. */
  running(until = Infinity): RunningTry[] {
    const fields = this.#fields;
    const found: (RunningTry & { serial: number })[] = [];
    for (let at = 0; at < fields.length; at += FIELDS) {
      const [serial, deadline] = [fields[at + SERIAL]!, fields[at + DEADLINE]!];
      if (serial === 0 || deadline > until) continue;
      const index = at / FIELDS;
      const start = index * ID_LENGTH;
      const id = this.#ids.toString('latin1', start, start + fields[at + LENGTH]!);
      found.push({ index, id, serial, deadline, timeout: fields[at + TIMEOUT]! });
    }
    return found.sort((a, b) => b.serial - a.serial);
  }
}
