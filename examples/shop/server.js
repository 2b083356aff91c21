import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { StoreUnavailableError } from 'drayq';
import { chargeOrder } from './jobs.js';

/** Takes an order, pushes a job, and answers at once. */
export function createShop(queue) {
  let lastOrderId = 0;
  return createServer(async (request, response) => {
    try {
      const orderId = ++lastOrderId;
      const jobId = await queue.push(chargeOrder, { ...(await json(request)), orderId });
      response.writeHead(202).end(JSON.stringify({ orderId, jobId }));
    } catch (error) {
      response
        .writeHead(error instanceof StoreUnavailableError ? 503 : 400)
        .end(JSON.stringify({ error: error.message }));
    }
  });
}
