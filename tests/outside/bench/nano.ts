// Two well-known test accounts, and ways to reach the stand-in node.

import { json } from "node:stream/consumers";
import { sendJson } from "../support/front.ts";
import type { Scope } from "../support/scope.ts";

export const SELLER = {
  seed: "0".repeat(64),
  address: "nano_3i1aq1cchnmbn9x5rsbap8b15akfh7wj7pwskuzi7ahz8oq6cobd99d4r3b7",
};
/** The stand-in pays from this account. */
export const DEV_GENESIS = "nano_3e3j5tkog48pnny9dmfzj1r16pg8t1e76dz5tmac6iq689wyjfpiij4txtdo";

export type Action = { action: string } & Record<string, unknown>;

export async function ask<T>(url: string, request: Action): Promise<T> {
  const headers = { "content-type": "application/json" };
  return (await (await fetch(url, { method: "POST", headers, body: JSON.stringify(request) })).json()) as T;
}

export function serveRpc(scope: Scope, answer: (request: Action) => unknown): Promise<string> {
  return scope.serve(async (request, response) => sendJson(response, await answer((await json(request)) as Action)));
}
