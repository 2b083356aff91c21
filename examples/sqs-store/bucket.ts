import { NoSuchKey, paginateListObjectsV2, type S3 } from '@aws-sdk/client-s3';

/** Texts under one folder of an S3 bucket. */
export class Bucket {
  readonly #s3: S3;
  readonly #name: string;
  readonly #root: string;

  constructor(s3: S3, name: string, folder: string) {
    this.#s3 = s3;
    this.#name = name;
    this.#root = `${folder}/`;
  }

  async put(path: string, text: string): Promise<void> {
    await this.#s3.putObject({ Bucket: this.#name, Key: this.#root + path, Body: text });
  }

  async get(path: string): Promise<string | null> {
    try {
      const { Body } = await this.#s3.getObject({ Bucket: this.#name, Key: this.#root + path });
      return await Body!.transformToString();
    } catch (error) {
      if (error instanceof NoSuchKey) return null;
      throw error;
    }
  }

  async delete(path: string): Promise<void> {
    await this.#s3.deleteObject({ Bucket: this.#name, Key: this.#root + path });
  }

  async namesIn(folder: string): Promise<string[]> {
    const Prefix = `${this.#root}${folder}/`;
    const names: string[] = [];
    for await (const page of paginateListObjectsV2({ client: this.#s3 }, { Bucket: this.#name, Prefix })) {
      for (const { Key } of page.Contents ?? []) names.push(Key!.slice(Prefix.length));
    }
    return names;
  }
}

/** Any text as one part of a path. */
export const toName = (text: string): string => Buffer.from(text).toString('base64url');
export const fromName = (name: string): string => Buffer.from(name, 'base64url').toString();
