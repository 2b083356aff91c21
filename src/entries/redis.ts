export { redisStore } from '../store/redis/redis-store.js';
export type { RedisClient, RedisStoreOptions } from '../store/redis/redis-store.js';
