import { BACKUP_PACE, LONGEST_BACKUP_WAIT, type Watcher } from '../watcher.js';

/** The list of listeners is read again once it is this old. */
const LIST_LIFE = 5000;
/** After news that was for all, so is all on the main channel for this long. A busy fleet would otherwise pass on each piece. */
const ALL_LOOK_FOR = 50;

/** Each of these tickets has a side channel, on which only the listener that it ranks first has to listen. */
export const SIDE_TICKETS = Array.from({ length: 16 }, (_, ticket) => ticket);
/** For so long after its news of some queues on the main channel, a process sends news of one job on a side channel. */
export const ASIDE_FOR = 250;

export interface News {
  /** Any number, which all listeners see alike. */
  ticket: number;
  /** How many jobs it is about. Infinity wakes every listener. */
  jobs: number;
  isAside: boolean;
}

export interface RotaHost {
  /** The process ids of the listeners that serve the same queues. */
  listListeners(): Promise<number[]>;
  /** At first it listens on all side channels. */
  listenAside(tickets: readonly number[]): Promise<unknown>;
  wakeAll(): void;
}

/**
 * Each listener works out by itself whether it is one of those who look. The ticket ranks the listeners. One whose
 * list lacks some of them only ranks itself higher, so lists need not agree.
 */
export class Rota {
  readonly #watcher: Watcher;
  readonly #own: number;
  readonly #host: RotaHost;
  #listeners: number[] = [];
  /** As last listed. */
  #fleetSize = 1;
  #listedAt = -Infinity;
  #allLookUntil = 0;

  constructor(watcher: Watcher, own: number, host: RotaHost) {
    this.#watcher = watcher;
    this.#own = own;
    this.#host = host;
  }

  hear({ ticket, jobs, isAside }: News): void {
    const [watcher, now] = [this.#watcher, performance.now()];
    // Without a list it looks at all news.
    if (now - this.#listedAt > LIST_LIFE) this.#refresh(now).catch(() => {});
    if (jobs === Infinity) this.#allLookUntil = now + ALL_LOOK_FOR;
    else this.#backUp();
    const isForAll = jobs >= this.#listeners.length || now < this.#allLookUntil;
    if (!isForAll && this.#rankFor(ticket) >= jobs) return;
    watcher.wake();
    const areOthersLooking = isAside ? this.#fleetSize === 1 : isForAll;
    if (!watcher.isIdle && !areOthersLooking) this.#host.wakeAll();
  }

  /** For this news, and for what follows it on the side channels of others. */
  #backUp(): void {
    if (this.#fleetSize > 1)
      this.#watcher.backUp(Math.min(BACKUP_PACE * this.#fleetSize, LONGEST_BACKUP_WAIT), ASIDE_FOR);
  }

  #rankFor(ticket: number): number {
    const own = scoreOf(this.#own, ticket);
    return this.#listeners.filter((listener) => scoreOf(listener, ticket) > own).length;
  }

  async #refresh(now: number): Promise<void> {
    this.#listedAt = now;
    this.#listeners = [];
    this.#listeners = await this.#host.listListeners();
    this.#fleetSize = this.#listeners.length;
    await this.#host.listenAside(SIDE_TICKETS.filter((ticket) => this.#rankFor(ticket) === 0));
    this.#backUp();
  }
}

/** Mixes well enough for each listener to come first about as often. */
function scoreOf(listener: number, ticket: number): number {
  const mixed = Math.imul(listener ^ Math.imul(ticket, 0x27d4eb2f), 0x9e3779b1);
  return Math.imul(mixed ^ (mixed >>> 15), 0x85ebca6b);
}
