import { comparePositions, type ListedJob, type Listing, type StoredJob } from 'drayq/store';
import { fromName, toName, type Bucket } from './bucket.js';

const jobPath = (id: string): string => `failed/${toName(id)}`;
const indexFolder = (queue: string): string => `failed-in/${toName(queue)}`;
const indexPath = ({ queue, at, id }: StoredJob): string => `${indexFolder(queue)}/${at}.${toName(id)}`;

/** Failed jobs are kept in S3, because SQS can neither list messages nor keep one beyond 14 days. */
export class FailedList {
  readonly #bucket: Bucket;

  constructor(bucket: Bucket) {
    this.#bucket = bucket;
  }

  async add(job: StoredJob): Promise<void> {
    await this.#bucket.put(jobPath(job.id), JSON.stringify(job));
    await this.#bucket.put(indexPath(job), job.id);
  }

  async find(id: string): Promise<StoredJob | null> {
    return JSON.parse((await this.#bucket.get(jobPath(id))) ?? 'null') as StoredJob | null;
  }

  async delete(job: StoredJob): Promise<void> {
    await this.#bucket.delete(indexPath(job));
    await this.#bucket.delete(jobPath(job.id));
  }

  async list({ queue, after, reverse, limit, maxData }: Listing): Promise<ListedJob[]> {
    const direction = reverse ? -1 : 1;
    const page = (await this.#bucket.namesIn(indexFolder(queue)))
      .map((name) => name.split('.'))
      .map(([at, id]) => ({ priority: 0, at: Number(at), id: fromName(id!) }))
      .filter((position) => !after || comparePositions(position, after, false) * direction > 0)
      .sort((a, b) => comparePositions(a, b, false) * direction)
      .slice(0, limit);
    const jobs = await Promise.all(page.map(({ id }) => this.find(id)));
    return jobs
      .filter((job, index): job is StoredJob => job?.at === page[index]!.at)
      .map((job) => ({ ...job, data: Buffer.byteLength(job.data) > maxData ? null : job.data }));
  }
}
