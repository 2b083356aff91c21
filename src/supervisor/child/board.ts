const ID_LENGTH = 64;
const FIELDS = 4;
const [SERIAL, DEADLINE, TIMEOUT, LENGTH] = [0, 1, 2, 3];

/** The same clock in every thread. */
export function monotonic(): number {
  return Number(process.hrtime.bigint() / 1_000_000n);
}

export interface Entry {
  id: string;
  timeout: number;
  deadline: number;
}

/** Memory in which a worker notes its pulse and its running jobs, for a thread to read while it is blocked. */
export class Board {
  readonly memory: SharedArrayBuffer;
  readonly #pulse: Int32Array;
  readonly #fields: Float64Array;
  readonly #ids: Buffer;
  readonly #free: number[];
  #serial = 0;

  constructor(slots: number, memory = new SharedArrayBuffer(8 + slots * (FIELDS * 8 + ID_LENGTH))) {
    this.memory = memory;
    this.#pulse = new Int32Array(memory, 0, 1);
    this.#fields = new Float64Array(memory, 8, slots * FIELDS);
    this.#ids = Buffer.from(memory, 8 + this.#fields.byteLength);
    this.#free = Array.from({ length: slots }, (_, slot) => slot);
  }

  beat(): void {
    Atomics.add(this.#pulse, 0, 1);
  }

  get pulse(): number {
    return Atomics.load(this.#pulse, 0);
  }

  /** Answers with the slot to `erase`. */
  write(id: string, timeout: number | null): number {
    const slot = this.#free.pop()!;
    const at = slot * FIELDS;
    this.#fields[at + LENGTH] = this.#ids.write(id, slot * ID_LENGTH, 'latin1');
    this.#fields[at + TIMEOUT] = timeout ?? 0;
    this.#fields[at + DEADLINE] = timeout === null ? Infinity : monotonic() + timeout;
    this.#fields[at + SERIAL] = ++this.#serial;
    return slot;
  }

  erase(slot: number): void {
    this.#fields[slot * FIELDS + SERIAL] = 0;
    this.#free.push(slot);
  }

  /** The running jobs whose deadline is not after `until`, the latest start first. */
  entries(until = Infinity): Entry[] {
    const fields = this.#fields;
    const found: (Entry & { serial: number })[] = [];
    for (let at = 0; at < fields.length; at += FIELDS) {
      const [serial, deadline] = [fields[at + SERIAL]!, fields[at + DEADLINE]!];
      if (serial === 0 || deadline > until) continue;
      const start = (at / FIELDS) * ID_LENGTH;
      const id = this.#ids.toString('latin1', start, start + fields[at + LENGTH]!);
      found.push({ id, serial, deadline, timeout: fields[at + TIMEOUT]! });
    }
    return found.sort((a, b) => b.serial - a.serial);
  }
}
