// Wraps ./host.mjs to observe the object from outside: what the runtime counts, not what the
// Worker says. Reading /__probe does not wake the object. Only tests and the benchmark load this.
import Worker, { Relay as Host } from "./host.mjs";

const counts = { wakes: 0, calls: 0, alarms: 0, alarmsRunning: 0, alarmsSet: 0, rowsRead: 0, rowsWritten: 0 };
let failing = null; // statements that match this fail, as they would past a quota
let failure;
let hanging = null; // a statement that matches this never starts, so that a kill can land there
let resets = []; // the properties of the errors that the Worker's next calls to the object end with
let variables = null; // in place of those that workerd was started with
let exec;

const configured = (env) => (variables ? { RELAY: env.RELAY, ...variables } : env);

// A comment loses its words, which may hold a semicolon. It stays, since the runtime refuses one at the end.
const statementsIn = (script) => (script.includes("CREATE TRIGGER") ? [script] : script.replace(/--.*/g, "--").split(";").filter((text) => text.trim()));

function instrument(storage) {
  if (exec) return;
  const sql = Object.getPrototypeOf(storage.sql);
  exec = sql.exec;
  sql.exec = function (statement, ...parameters) {
    if (failing?.test(statement)) throw new Error(failure);
    if (hanging?.test(statement)) for (console.error("hanging"); ;);
    let cursor;
    // The runtime counts only the last statement of a script.
    for (const each of parameters.length ? [statement] : statementsIn(statement)) {
      const own = (cursor = exec.call(this, each, ...parameters));
      queueMicrotask(() => { // by when the caller has read it
        counts.rowsRead += own.rowsRead;
        counts.rowsWritten += own.rowsWritten;
      });
    }
    return cursor;
  };
  const prototype = Object.getPrototypeOf(storage);
  const { setAlarm } = prototype;
  prototype.setAlarm = function (...args) {
    counts.alarmsSet++;
    counts.rowsWritten++; // as Cloudflare bills it
    return setAlarm.apply(this, args);
  };
}

export class Relay extends Host {
  constructor(ctx, env) {
    instrument(ctx.storage);
    counts.wakes++;
    super(ctx, configured(env));
    const own = {
      probeSql: (statement, ...parameters) => exec.call(ctx.storage.sql, statement, ...parameters).raw().toArray(),
      probeAbort: () => ctx.abort("evicted by the probe"),
      probeErase: () => ctx.storage.deleteAlarm().then(() => ctx.storage.deleteAll()),
      probeAlarm: () => ctx.storage.getAlarm(),
      probeLoseAlarm: () => ctx.storage.deleteAlarm(),
    };
    const counted = (target, key) => (...args) => {
      counts.calls++;
      if (key !== "alarm") return target[key](...args);
      counts.alarms++;
      counts.alarmsRunning = 1;
      return target[key](...args).finally(() => (counts.alarmsRunning = 0));
    };
    const get = (target, key) => own[key] ?? (typeof key === "string" && typeof target[key] === "function" ? counted(target, key) : target[key]);
    return new Proxy(this, { get });
  }
}

const commands = {
  counts: () => counts,
  fail(env, pattern, words = "Exceeded allowed rows written in Durable Objects free tier.") {
    [failing, failure] = [pattern && new RegExp(pattern), words];
  },
  hang: (env, pattern) => void (hanging = new RegExp(pattern)),
  reset: (env, ...errors) => void (resets = errors),
  evict: (env) => env.RELAY.getByName("relay").probeAbort().catch(() => {}),
  configure(env, given) {
    variables = given;
    return commands.evict(env);
  },
  async erase(env) {
    [failing, hanging, resets] = [null, null, []];
    await commands.evict(env); // so that nothing is still running which could write again
    await env.RELAY.getByName("relay").probeErase();
    await commands.evict(env);
    for (const name in counts) counts[name] = 0;
  },
  sql: (env, ...args) => env.RELAY.getByName("relay").probeSql(...args),
  alarm: (env) => env.RELAY.getByName("relay").probeAlarm(),
  loseAlarm: (env) => env.RELAY.getByName("relay").probeLoseAlarm(),
  python: async (env, code) => (await import("./python.mjs")).pyodide.runPython(code),
  heapBytes: async () => (await import("./python.mjs")).pyodide._module.HEAP8.length,
};

function resetting(env) {
  const fail = async () => { throw Object.assign(new Error("The object was reset."), resets.shift()); };
  const getByName = (name) => (resets.length ? { fetch: fail, ring: fail } : env.RELAY.getByName(name));
  return resets.length ? { ...env, RELAY: { getByName } } : env;
}

export default {
  async fetch(request, env, ctx) {
    if (!request.url.endsWith("/__probe")) return new Worker(ctx, resetting(configured(env))).fetch(request);
    const [command, ...args] = await request.json();
    return Response.json((await commands[command](env, ...args)) ?? null);
  },
};
