import { useEffect, useState } from 'preact/hooks';

export type Params = Record<string, string | number | null | undefined>;

export interface Route {
  page: string;
  params: Record<string, string | undefined>;
}

export function queryString(params: Params): string {
  const given = Object.entries(params).filter(([, value]) => (value ?? '') !== '');
  return new URLSearchParams(given.map(([key, value]) => [key, String(value)])).toString();
}

/** All that a page shows is named after the #, so any view can be linked to under any mount path. */
export function link(page: string, params: Params = {}): string {
  const query = queryString(params);
  return `#/${page}${query && `?${query}`}`;
}

export function go(page: string, params: Params): void {
  location.hash = link(page, params);
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => setHash(location.hash);
    follow();
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  const [, page, query] = /^#?\/?([^?]*)\??(.*)$/.exec(hash)!;
  return { page: page || 'overview', params: Object.fromEntries(new URLSearchParams(query)) };
}
