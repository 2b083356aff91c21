export { createDashboard, type DashboardHandler } from '../dashboard/handler.js';
export type { DashboardOptions } from '../dashboard/options.js';
