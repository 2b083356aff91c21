import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';

/** Stand-ins for a payment gateway and a mail service. The card says how the gateway behaves. */
export function createServices() {
  return {
    payments: {
      async charge(card, attempt) {
        await sleep(50);
        if (card === 'flaky' && attempt === 1) throw new Error('The gateway answered 503');
        return { id: randomUUID(), declined: card === 'declined' };
      },
      refund: () => sleep(50),
    },
    mailer: { send: () => sleep(20) },
  };
}
