// Makes the load, in Node so that the sender is not what is measured. It reads one job a line on
// stdin, and answers each with one number. Usage: node load.mjs RUNTIME_FOLDER
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { Agent, createServer, request } from "node:http";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const WebSocket = createRequire(`${process.argv[2]}/package.json`)("ws");
const agent = new Agent({ keepAlive: true, timeout: 2000 });
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
let serial = 0;

function call(job, method, path, headers, body) {
  return new Promise((resolve, reject) => {
    request(job.url + path, { method, headers, agent }, (response) => {
      const settle = () => (response.statusCode < 300 ? resolve() : reject(new Error(`${path}: ${response.statusCode}`)));
      response.resume().on("end", settle);
    }).on("error", reject).end(body);
  });
}

// About the size of a real one, which is mostly blocks and authorizations.
function ring(job) {
  const ts = `${(Date.now() / 1000).toFixed(3)}${String(++serial % 1000).padStart(3, "0")}`;
  const text = "A message of ordinary length, with a word or two more than it needs.";
  const blocks = [{ type: "rich_text", block_id: "Ab1", elements: [{ type: "rich_text_section", elements: [{ type: "text", text }] }] }];
  const body = JSON.stringify({
    type: "event_callback", team_id: "T0BENCH", api_app_id: "A0BENCH", event_id: `Ev${serial}`, event_time: 1798621200,
    event: { type: "message", subtype: job.subtype, channel: "C0BENCH", user: "U0SENDER", text, blocks, ts, event_ts: ts, channel_type: "channel" },
    authorizations: [{ enterprise_id: null, team_id: "T0BENCH", user_id: "U0BOT", is_bot: true, is_enterprise_install: false }],
  });
  const timestamp = Math.floor(Date.now() / 1000);
  const mac = createHmac("sha256", job.SLACK_SIGNING_SECRET).update(`v0:${timestamp}:${body}`).digest("hex");
  return call(job, "POST", "/slack/events", { "x-slack-request-timestamp": timestamp, "x-slack-signature": `v0=${mac}` }, body);
}

const asAdmin = (job, method, path, body) => call(job, method, path, { authorization: `Bearer ${job.RELAY_ADMIN_TOKEN}` }, JSON.stringify(body));
const post = (job) => asAdmin(job, "POST", "/api/events", {
  source: job.source ?? "shop", kind: "order.placed", subject: "Order", summary: "Two kettles", dedupe: `order-${++serial}`,
});

// slack-term acks at once after 32, and otherwise within 100 ms. With `patient`, a client waits as
// long as the hello allows, where the hello says.
async function listen(job, query, onBell) {
  const socket = new WebSocket(`${job.url.replace("http", "ws")}/ws${query}`, {
    headers: { authorization: `Bearer ${job.RELAY_TOKEN}` }, perMessageDeflate: false,
  });
  let last, unacked = 0, timer, limits = { count: 32, ms: 100 };
  const ack = () => {
    timer = void clearTimeout(timer);
    unacked = 0;
    socket.send(JSON.stringify({ type: "ack", seq: last }));
  };
  socket.on("message", (data) => {
    const frame = JSON.parse(data);
    if (frame.type === "bell" && frame.seq !== last + 1) throw new Error(`${frame.seq} came after ${last}`);
    last = frame.seq;
    if (frame.type === "hello") return (limits = (job.patient && frame.ack) || limits);
    if (++unacked >= limits.count) ack();
    else timer ??= setTimeout(ack, limits.ms);
    onBell();
  });
  await once(socket, "message");
  return async () => {
    clearTimeout(timer);
    socket.close();
    await once(socket, "close");
  };
}

async function perSecond({ count, senders = 1 }, step) {
  const began = performance.now();
  let left = count;
  await Promise.all(Array.from({ length: senders }, async () => {
    while (left-- > 0) await step(left);
  }));
  return count / ((performance.now() - began) / 1000);
}

function countdown() {
  let left = Infinity, done;
  return { tick: () => --left || done(), from: (count) => new Promise((resolve) => ([left, done] = [count, resolve])) };
}

const arrivals = countdown();
let receiverWakes = Promise.resolve();
const receiver = createServer((incoming, response) => {
  incoming.resume().on("end", () => receiverWakes.then(() => response.end(arrivals.tick)));
}).listen(0, "127.0.0.1").unref();

const jobs = {
  rings: (job) => perSecond(job, () => ring(job)),
  posts: (job) => perSecond(job, () => post(job)),
  reads: (job) => perSecond(job, () => asAdmin(job, "GET", job.path)),
  receiverPort: () => receiver.address().port,

  async paced(job) {
    const began = performance.now();
    for (let sent = 0; sent < job.count; sent++) {
      await sleep(Math.max(0, began + (sent * 1000) / job.rate - performance.now()));
      await ring(job);
    }
    return job.count / ((performance.now() - began) / 1000);
  },

  // Median milliseconds from a post to the last client. Each post follows the one before.
  async fanOut(job) {
    const { tick, from } = countdown();
    const leavers = [];
    while (leavers.length < job.clients) leavers.push(await listen(job, "", tick));
    const times = [];
    while (times.length < job.count) {
      const began = performance.now();
      await Promise.all([from(job.clients).then(() => times.push(performance.now() - began)), ring(job)]);
    }
    await Promise.all(leavers.map((leave) => leave()));
    return median(times);
  },

  async replay(job) {
    const { tick, from } = countdown();
    const began = performance.now();
    const [, leave] = await Promise.all([from(job.count), listen(job, "?after=0", tick)]);
    const took = performance.now() - began;
    await leave();
    return took;
  },

  async deliveries(job) {
    const began = performance.now();
    await Promise.all([arrivals.from(job.count * job.each), perSecond(job, () => post(job))]);
    return (job.count * job.each) / ((performance.now() - began) / 1000);
  },

  // The receiver holds its first answers until all is posted. That must take under its timeout.
  async backlog(job) {
    let wake;
    receiverWakes = new Promise((resolve) => (wake = resolve));
    const arrived = arrivals.from(job.count);
    await perSecond({ ...job, senders: 8 }, () => post(job));
    const began = performance.now();
    wake();
    await arrived;
    return job.count / ((performance.now() - began) / 1000);
  },

  async mixed(job) {
    const leave = await listen(job, "", () => {});
    const mcp = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "list_sources" } };
    const refused = () => asAdmin(job, "POST", "/api/events", {}).then(() => Promise.reject(new Error("accepted")), () => {});
    const usual = [
      ring, ring, ring, ring, ring, post, refused,
      () => asAdmin(job, "GET", "/api/events?limit=10&kind=order"),
      () => asAdmin(job, "GET", "/health"),
      () => asAdmin(job, "POST", "/mcp", mcp),
    ];
    const rare = [() => asAdmin(job, "GET", "/"), async () => (await listen(job, "", () => {}))()];
    const rate = await perSecond(job, (n) => (rare[n % 100] ?? usual[n % usual.length])(job));
    await leave();
    return rate;
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const job = JSON.parse(line);
  console.log(await jobs[job.name](job));
}
process.exit();
