import { openSync, writeSync } from 'node:fs';

// All processes append to one file, so the order of its lines is the order of events, and a kill loses none.
const ledger = openSync(new URL('ledger', import.meta.url), 'a');

export function note(event, fields) {
  writeSync(ledger, `${JSON.stringify({ event, pid: process.pid, at: Date.now(), ...fields })}\n`);
}
