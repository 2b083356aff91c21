import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Check } from './audit.ts';

/** Faults to put into a copy of the built package, each with the check that has to notice. */
export const SABOTAGES: Record<string, { check: Check; edits: [string, string][]; needsFaults?: true }> = {
  'drop-recovered': {
    check: 'lost',
    needsFaults: true,
    edits: [['type: "workerDied", failure: why(', 'type: "returned", failure: why(']],
  },
  'extra-try': {
    check: 'tries',
    edits: [
      ['>= rules.tries ||', '> rules.tries ||'],
      ['if (started >= tries ||', 'if (started > tries ||'],
    ],
  },
  'short-sleep': { check: 'early', edits: [['.until > host.now()) return', '.until < 0) return']] },
  'extra-slot': { check: 'limits', edits: [['holders.size + ahead < max', 'holders.size + ahead <= max']] },
  'short-window': { check: 'limits', edits: [['blocking[0] + per', 'blocking[0] + per / 2']] },
  'ignored-cost': { check: 'costs', edits: [['limit.cost && valueOf(', 'void 0 && valueOf(']] },
  'first-rate-only': {
    check: 'lists',
    edits: [['[...concurrency, ...rateLimit]', '[...concurrency, ...rateLimit.slice(0, 1)]']],
  },
  'last-cap-only': {
    check: 'lists',
    edits: [['[...concurrency, ...rateLimit]', '[...concurrency.slice(-1), ...rateLimit]']],
  },
  'one-max': { check: 'lists', edits: [['valueOf(limit.max, data,', 'valueOf(limit.max, { plan: "pro" },']] },
  'no-turns': { check: 'fair', edits: [['digest("fair", fairKey)', 'digest("fair")']] },
  'no-weights': { check: 'fair', edits: [['job.fair.weight ?? 1', '1']] },
  'jumped-turn': {
    check: 'fair',
    edits: [['isWhole ? waiters : members', 'isWhole ? waiters : fair ? members.reverse() : members']],
  },
  'big-batch': { check: 'batches', edits: [['+ 1 < waiter.batch.size', '< waiter.batch.size']] },
  'mixed-batch': { check: 'batches', edits: [['batchKey ?? ""', '""']] },
  'hasty-batch': { check: 'batches', edits: [['waiter.batch.wait ?? 0', '0']] },
  'shared-last-try': { check: 'batches', edits: [['attempts + 1 >= tries ||', '']] },
  'ignored-item': { check: 'lost', edits: [['batch.failures.get(member)', 'undefined']] },
  'no-renewal': { check: 'overlap', edits: [['lease: this.#lease, jobs', 'lease: 1, jobs']] },
  'hasty-retry': { check: 'retries', edits: [['if (isRunning) return { type', 'if (false) return { type']] },
  'forget-steps': { check: 'steps', edits: [['if (kept) return kept.value;', '']] },
  'leak-permits': {
    check: 'leftovers',
    edits: [['saved.length > 0 ? JSON.stringify(saved) : null', 'JSON.stringify(saved)']],
  },
  'half-done': {
    check: 'lost',
    edits: [['if (run.wasCutShort) return eventAfterThrow', 'if (false) return eventAfterThrow']],
  },
  'lossy-upgrade': {
    check: 'lost',
    edits: [["WHERE queue = '$limits' AND", "WHERE (queue = '$limits' OR state = 3) AND"]],
  },
  'own-clock': {
    check: 'early',
    edits: [
      ['Math.floor(this.elapsed() + this.#leastOffset)', 'Date.now()'],
      ['this.elapsed() + this.#mostOffset + delay', 'Date.now() + delay'],
    ],
  },
  'order-by-id': { check: 'order', edits: [['SET value = max(value + 1,', 'SET value = min(1,']] },
  'half-filter': {
    check: 'steering',
    edits: [['found.jobs.filter(isMeant)', 'found.jobs.filter(isMeant).slice(1)']],
  },
  'hasty-reschedule': {
    check: 'steering',
    edits: [['?? now + action.to.delay', '?? now + action.to.delay / 2']],
  },
  'shallow-purge': { check: 'steering', edits: [['? purgeJobs :', '? cancelJobs :']] },
  'ignored-cancel': { check: 'steering', edits: [['if (move) changes.push(', 'if (false) changes.push(']] },
  'eager-event': {
    check: 'endings',
    edits: [
      [
        'if (run.move.event.type === "returned" ||',
        'if (run.move.event.type === "returned") announce(run.move, this.#runtime, run.job.data, run); if (',
      ],
    ],
  },
  'no-on-failed': {
    check: 'endings',
    edits: [['onFailedData === void 0 ? void 0 : [onFailedJob', 'true ? void 0 : [onFailedJob']],
  },
  'fatal-full': {
    check: 'outages',
    needsFaults: true,
    edits: [
      [
        'if (!(error instanceof StoreUnavailableError)) return this.#writeInParts',
        'if (error.name !== "StoreUnavailableError") return this.#writeInParts',
      ],
      ['thrown instanceof StoreFullError', 'false'],
    ],
  },
  'stale-data': {
    check: 'debounce',
    edits: [['if (unique?.kind === "debounce" && !job.hasKey)', 'if (false)']],
  },
  'brief-key': { check: 'keys', edits: [['holdsKeyFor && meta.unique?.kind === "finished"', 'false']] },
  'no-expiry': { check: 'expiry', edits: [['if (expired.length === 0) return false', 'return false']] },
  'no-result': { check: 'history', edits: [['[{ ...resultRecord(job.id), value: result }]', 'void 0']] },
  'blank-signal': { check: 'signals', edits: [['"value":${text}}', '"value":true}']] },
  'no-pause': {
    check: 'pauses',
    edits: [['this.#queues.filter((queue) => !paused.includes(queue))', 'this.#queues']],
  },
  'double-tick': {
    check: 'ticks',
    edits: [['add: [job], records }', 'add: [job, { ...job, id: job.id + "x" }], records }']],
  },
  'paused-tick': { check: 'ticks', edits: [['isPaused ? NEVER : ticksOf', 'false ? NEVER : ticksOf']] },
  'released-rollback': {
    check: 'transactions',
    edits: [['committed = jobsOf(holds, "committed")', 'committed = holds.flatMap((hold) => hold.jobs)']],
  },
  'double-inbox': {
    check: 'transactions',
    edits: [
      [
        'yield* add(withoutGroups(dialect), jobs);',
        'yield* add(dialect, jobs.flatMap((job) => [job, { ...job, id: job.id + "x" }]));',
      ],
    ],
  },
  'unmarked-end': { check: 'transfers', edits: [['[{ id: job.id, set, renewsToken: true }]', '[]']] },
  'no-carry': {
    check: 'carry',
    edits: [['if (!storages || carried === void 0) return work()', 'return work()']],
  },
  'plain-records': {
    check: 'secrets',
    edits: [['if (!value || !isOwnedByJob(group)) return change', 'return change']],
  },
  'no-redact': {
    check: 'secrets',
    edits: [['if (paths.length === 0 || text === "") return text', 'return text']],
  },
  'forgetful-move': { check: 'move', edits: [[' + await mirrorRecords(source, target)', '']] },
};

const NAME = /[a-z_]\w*/gi;

/** The bundler adds a number to some names, so an edit finds them with one too, and keeps it. */
export function sabotage(folder: string, name: string) {
  const paths = readdirSync(folder).flatMap((file) => (file.endsWith('.js') ? join(folder, file) : []));
  for (const [before, after] of SABOTAGES[name].edits) {
    const pattern = new RegExp(before.replace(/[^\w\s]/g, '\\$&').replace(NAME, '($&\\d*)'), 'g');
    const found = paths.flatMap((path) =>
      [...readFileSync(path, 'utf8').matchAll(pattern)].map((match) => ({ path, match })),
    );
    if (found.length !== 1)
      throw new Error(
        `${name}: the build has "${before}" ${found.length} times. Bring the sabotage up to date.`,
      );
    const [{ path, match }] = found;
    const built = new Map(before.match(NAME)!.map((word, index) => [word, match[index + 1]]));
    writeFileSync(
      path,
      match.input.replace(pattern, () => after.replace(NAME, (word) => built.get(word) ?? word)),
    );
  }
}
