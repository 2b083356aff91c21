// Time is counted in ticks, so that a blocked event loop does not pass for a silent server.
const TICK = 1000;
const PROBE_AFTER = 2;
const SERVER_LIMIT = 6;
/** For one connection that has gone silent while others work, as after a failover. */
const STATEMENT_LIMIT = 60;

export interface Call {
  /** Ticks since the server last answered this call. */
  silence: number;
  /** It may take any time, as long as the server lives. */
  readonly isPatient: boolean;
  abort(seconds: number): void;
}

/**
 * Tells a frozen server from a slow statement. When nothing has been heard for a while it asks on
 * another connection, and it gives up on the calls under way only if that goes unanswered too.
 */
export class Watchdog {
  readonly #probe: () => Promise<unknown>;
  readonly #calls = new Set<Call>();
  #timer: NodeJS.Timeout | undefined;
  #silence = 0;

  constructor(probe: () => Promise<unknown>) {
    this.#probe = probe;
  }

  watch(call: Call): void {
    if (this.#calls.size === 0) this.#silence = 0;
    this.#calls.add(call);
    this.#timer ??= setInterval(() => this.#tick(), TICK).unref();
  }

  heard(call: Call): void {
    this.#silence = call.silence = 0;
  }

  forget(call: Call): void {
    this.#calls.delete(call);
  }

  #tick(): void {
    if (this.#calls.size === 0) {
      clearInterval(this.#timer);
      this.#timer = undefined;
      return;
    }
    this.#silence++;
    for (const call of this.#calls) {
      const isStuck = ++call.silence >= STATEMENT_LIMIT && !call.isPatient;
      if (isStuck || this.#silence >= SERVER_LIMIT)
        call.abort(((isStuck ? call.silence : this.#silence) * TICK) / 1000);
    }
    if (this.#silence === PROBE_AFTER) this.#probe().catch(() => {});
  }
}
