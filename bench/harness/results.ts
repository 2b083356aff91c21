import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Figures, StoreKind } from './model.ts';

export const RESULTS_FOLDER = join(import.meta.dirname, '../results');
const FILE = join(RESULTS_FOLDER, 'results.json');

export interface Results {
  machine?: string;
  servers: Partial<Record<StoreKind, string>>;
  /** By measurement, the runs of the last command that made it. */
  runs: Record<string, Figures[]>;
}

export function noResults(): Results {
  return { servers: {}, runs: {} };
}

export function loadResults(): Results {
  return existsSync(FILE) ? JSON.parse(readFileSync(FILE, 'utf8')) : noResults();
}

export function saveResults(results: Results): void {
  mkdirSync(RESULTS_FOLDER, { recursive: true });
  writeFileSync(FILE, JSON.stringify(results, null, 2));
}
