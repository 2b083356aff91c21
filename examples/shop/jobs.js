import { defineJob, PermanentError } from 'drayq';
import { z } from 'zod';

const order = z.object({ orderId: z.number().int(), email: z.email(), card: z.string() });

export const chargeOrder = defineJob({
  name: 'charge-order',
  data: order,
  retry: { tries: 4, backoff: ['500ms', '5s'] },
  async handle({ orderId, email, card }, { services, queue, job, log }) {
    const charge = await services.payments.charge(card, job.attempt);
    if (charge.declined) throw new PermanentError(`The card of order ${orderId} was declined`);
    log.info(`Charged order ${orderId}`);
    await queue.push(sendReceipt, { orderId, email });
  },
});

export const sendReceipt = defineJob({
  name: 'send-receipt',
  queue: 'mail',
  data: order.omit({ card: true }),
  rateLimit: { max: 20, per: '1s' },
  async handle({ orderId, email }, { services, log }) {
    await services.mailer.send(email, `Your receipt for order ${orderId}`);
    log.info(`Sent the receipt for order ${orderId}`);
  },
});

export const notifyCustomer = defineJob({
  name: 'notify-customer',
  queue: 'mail',
  data: z.object({ email: z.email(), text: z.string() }),
  handle: ({ email, text }, { services }) => services.mailer.send(email, text),
});

/** A company's order: charged, held until someone approves it, then announced to the whole team. */
export const teamOrder = defineJob({
  name: 'team-order',
  data: z.object({ orderId: z.number().int(), card: z.string(), team: z.array(z.email()) }),
  keep: '1d',
  async handle({ orderId, card, team }, { step, services, job }) {
    const charge = await step.run('charge', () => services.payments.charge(card, job.attempt));
    if (charge.declined) throw new PermanentError(`The card of order ${orderId} was declined`);

    const approved = await step.waitFor('approval', { timeout: '7d' });
    if (!approved) {
      await step.run('refund', () => services.payments.refund(charge.id));
      return { notified: 0 };
    }
    const messages = team.map((email) => ({ email, text: `Order ${orderId} is on its way` }));
    return { notified: (await step.all('notify', notifyCustomer, messages)).length };
  },
});
