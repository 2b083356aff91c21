import type { Logger } from '../support/logger.js';

function ignore(): void {}

export const quietLogger: Logger = {
  debug: ignore,
  info: ignore,
  warn: ignore,
  error: ignore,
  child: () => quietLogger,
};
