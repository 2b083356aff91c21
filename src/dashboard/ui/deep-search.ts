import { useEffect, useState } from 'preact/hooks';
import type { JobList } from '../protocol.js';
import type { Params } from './route.js';
import { load, useOnChange } from './server.js';

const ENOUGH = 50;

export interface DeepSearch {
  /** What has been found so far, once the search has been started. */
  list?: JobList | undefined;
  error?: string | undefined;
  isRunning: boolean;
  start(from: JobList): void;
  stop(): void;
}

/** Carries on a search that ran out of time, request after request, until a page is full. */
export function useDeepSearch(selection: Params): DeepSearch {
  const [state, setState] = useState<Pick<DeepSearch, 'list' | 'error' | 'isRunning'>>({ isRunning: false });
  useOnChange(() => setState({ isRunning: false }));
  useEffect(() => {
    const { list, isRunning } = state;
    if (!list || !isRunning) return;
    let isCurrent = true;
    load('jobs', { ...selection, after: list.next }).then(
      (more) => {
        const jobs = [...list.jobs, ...more.jobs];
        const partial = more.partial && jobs.length < ENOUGH;
        const scanned = list.scanned + more.scanned;
        if (isCurrent) setState({ list: { jobs, partial, scanned, next: more.next }, isRunning: partial });
      },
      (error: Error) => isCurrent && setState({ list, error: error.message, isRunning: false }),
    );
    return () => void (isCurrent = false);
  }, [state]);
  return {
    ...state,
    start: (list) => setState({ list, isRunning: true }),
    stop: () => setState({ ...state, isRunning: false }),
  };
}
