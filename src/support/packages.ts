import { join } from 'node:path';
import { DrayqError } from './errors.js';

/**
 * Loads a package that the application may have installed, or gives undefined.
 * The name is a variable so that a bundler does not insist on finding it.
 */
export function optionalPackage<Exports>(name: string): Exports | undefined {
  // A bundle has no place of its own to look from, only the application's folder.
  const anchors = [import.meta.url, join(process.cwd(), 'package.json')].filter(Boolean);
  for (const anchor of anchors) {
    const load = process.getBuiltinModule('node:module').createRequire(anchor);
    try {
      load.resolve(name);
    } catch {
      continue;
    }
    return load(name) as Exports;
  }
  return undefined;
}

/** Loads a store's driver, such as `pg` or `mysql2/promise`. */
export function loadDriver<Exports>(name: string, neededFor: string): Exports {
  const driver = optionalPackage<Exports>(name);
  if (driver) return driver;
  const packageName = name.split('/')[0];
  throw new DrayqError(
    `${neededFor} needs the ${packageName} package. Install it: npm install ${packageName}`,
  );
}
