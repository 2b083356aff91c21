// What the soak itself takes from the installed copy of the application.
export { createQueue } from 'drayq';
export * as jobs from './jobs.js';
export { note } from './note.js';
