// Stands in for Cloudflare's Python runtime, and calls the Worker's classes the same way.
import { DurableObject, WorkerEntrypoint } from "cloudflare:workers";
import { dispatch, entry, reseed } from "./python.mjs";

const RAW_HANDLERS = new Set(["alarm", "webSocketMessage", "webSocketClose", "webSocketError"]);

// As there: one Python instance for each JavaScript one (so one a request for Default), every
// call may switch stacks, and no proxy is destroyed by hand, since V8's finalizers release them.
const call = (callable, relaxed, ...args) => callable.callWithOptions({ relaxed, promising: true }, ...args);

const bridge = (Base, className) => class extends Base {
  constructor(ctx, env) {
    super(ctx, env);
    reseed();
    const created = call(entry[className], false, ctx, env);
    const method = (name) => async (...args) => {
      const self = await created;
      if (typeof self[name] !== "function") throw new TypeError(`${className} has no method ${name}`);
      return RAW_HANDLERS.has(name) ? call(self[name], true, ...args) : call(dispatch, false, self, name, ...args);
    };
    return new Proxy(this, { get: (target, key) => (typeof key === "string" ? method(key) : target[key]) });
  }

  fetch() {} // workerd looks for it on the prototype, and then the proxy answers
};

export default bridge(WorkerEntrypoint, "Default");
export const Relay = bridge(DurableObject, "Relay");
