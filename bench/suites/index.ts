import { features } from './features.ts';
import { peers } from './peers.ts';
import { wide } from './wide.ts';

export const SUITES = { peers, features, wide };
export type SuiteName = keyof typeof SUITES;
export const SUITE_NAMES = Object.keys(SUITES) as SuiteName[];
