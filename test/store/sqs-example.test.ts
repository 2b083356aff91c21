import { randomUUID } from 'node:crypto';
import { S3 } from '@aws-sdk/client-s3';
import { conformanceCases } from 'drayq/store';
import { buildApp } from 'fauxqs';
import { afterAll, describe, test } from 'vitest';
import { SqsStore } from '../../examples/sqs-store/sqs-store.ts';

const emulator = buildApp({ logger: false });
const aws = {
  endpoint: await emulator.listen({ host: '127.0.0.1', port: 0 }),
  region: 'us-east-1',
  credentials: { accessKeyId: 'test', secretAccessKey: 'test' },
  forcePathStyle: true,
};
await new S3(aws).createBucket({ Bucket: 'jobs' });
afterAll(() => emulator.close());

function setUp() {
  const prefix = randomUUID().slice(0, 8);
  return () => {
    const store = new SqsStore({ bucket: 'jobs', aws });
    store.configure({ prefix });
    return store;
  };
}

describe.concurrent('conformance', () => {
  for (const { name, run } of conformanceCases({ setUp, capabilities: [], tick: 1000 })) test(name, run);
});
