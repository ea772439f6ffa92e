// Wraps ./host.mjs to observe the object from outside: what the runtime counts, not what the
// Worker says. Reading /__probe does not wake the object. Only tests and the benchmark load this.
import Worker, { Relay as Host } from "./host.mjs";

const counts = { wakes: 0, calls: 0, alarms: 0, alarmsSet: 0, rowsRead: 0, rowsWritten: 0 };
let failing = null; // statements that match this fail, as they would past a quota
let exec;

function instrument(storage) {
  if (exec) return;
  const sql = Object.getPrototypeOf(storage.sql);
  exec = sql.exec;
  sql.exec = function (statement, ...parameters) {
    if (failing?.test(statement)) throw new Error("Exceeded allowed rows written in Durable Objects free tier.");
    const cursor = exec.call(this, statement, ...parameters);
    queueMicrotask(() => { // by when the caller has read it
      counts.rowsRead += cursor.rowsRead;
      counts.rowsWritten += cursor.rowsWritten;
    });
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
    super(ctx, env);
    const own = {
      probeSql: (statement, ...parameters) => exec.call(ctx.storage.sql, statement, ...parameters).raw().toArray(),
      probeAlarm: () => ctx.storage.getAlarm(),
      probeLoseAlarm: () => ctx.storage.deleteAlarm(),
    };
    const counted = (target, key) => (...args) => {
      counts.calls++;
      if (key === "alarm") counts.alarms++;
      return target[key](...args);
    };
    const get = (target, key) => own[key] ?? (typeof key === "string" && typeof target[key] === "function" ? counted(target, key) : target[key]);
    return new Proxy(this, { get });
  }
}

const commands = {
  counts: () => counts,
  fail: (env, pattern) => void (failing = pattern && new RegExp(pattern)),
  sql: (env, ...args) => env.RELAY.getByName("relay").probeSql(...args),
  alarm: (env) => env.RELAY.getByName("relay").probeAlarm(),
  loseAlarm: (env) => env.RELAY.getByName("relay").probeLoseAlarm(),
  python: async (env, code) => (await import("./python.mjs")).pyodide.runPython(code),
  heapBytes: async () => (await import("./python.mjs")).pyodide._module.HEAP8.length,
};

export default {
  async fetch(request, env, ctx) {
    if (!request.url.endsWith("/__probe")) return new Worker(ctx, env).fetch(request);
    const [command, ...args] = await request.json();
    return Response.json((await commands[command](env, ...args)) ?? null);
  },
};
