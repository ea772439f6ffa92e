// The yardstick: the core of relay's Slack path as a plain JavaScript Worker. It verifies, does
// one insert with dedupe, fans out with an attachment for each socket, and replays in batches of
// 100 that each wait for the last ack.
import { DurableObject } from "cloudflare:workers";

const utf8 = new TextEncoder();
const frame = ({ seq, channel, ts }) => JSON.stringify({ type: "bell", seq, bell: { channel, ts } });

async function signedBySlack(secret, headers, body) {
  const timestamp = headers.get("x-slack-request-timestamp");
  if (!(Math.abs(Date.now() / 1000 - timestamp) <= 300)) return false;
  const key = await crypto.subtle.importKey("raw", utf8.encode(secret), { name: "HMAC", hash: "SHA-256" }, false, ["verify"]);
  const signature = Uint8Array.fromHex(headers.get("x-slack-signature").slice(3));
  return crypto.subtle.verify("HMAC", key, signature, utf8.encode(`v0:${timestamp}:${body}`));
}

export default {
  async fetch(request, env) {
    if (new URL(request.url).pathname === "/ws") {
      if (request.headers.get("authorization") !== `Bearer ${env.RELAY_TOKEN}`) return new Response(null, { status: 401 });
      return env.RELAY.getByName("relay").fetch(request);
    }
    const body = await request.text();
    if (!(await signedBySlack(env.SLACK_SIGNING_SECRET, request.headers, body))) return new Response(null, { status: 401 });
    const { event } = JSON.parse(body);
    if (event.type === "message" && !event.subtype) await env.RELAY.getByName("relay").ring(event.channel, event.ts);
    return new Response();
  },
};

export class Relay extends DurableObject {
  constructor(ctx, env) {
    super(ctx, env);
    this.sql = ctx.storage.sql;
    this.sql.exec(`CREATE TABLE IF NOT EXISTS bells (
      seq INTEGER PRIMARY KEY AUTOINCREMENT, channel TEXT, ts TEXT, at INTEGER, UNIQUE (channel, ts))`);
    ctx.setWebSocketAutoResponse(new WebSocketRequestResponsePair("ping", "pong"));
  }

  ring(channel, ts) {
    const insert = "INSERT OR IGNORE INTO bells (channel, ts, at) VALUES (?, ?, ?) RETURNING seq";
    const [stored] = this.sql.exec(insert, channel, ts, Date.now()).toArray();
    if (!stored) return;
    const text = frame({ seq: stored.seq, channel, ts });
    for (const socket of this.ctx.getWebSockets()) {
      const state = socket.deserializeAttachment();
      if (state.replaying || socket.readyState !== WebSocket.OPEN) continue;
      if (state.sent - state.acked >= 64) {
        socket.close(4008, "overflow");
        continue;
      }
      socket.send(text);
      socket.serializeAttachment({ ...state, sent: stored.seq });
    }
  }

  fetch(request) {
    const after = new URL(request.url).searchParams.get("after");
    const seq = Number(after ?? this.sql.exec("SELECT coalesce(max(seq), 0) AS seq FROM bells").one().seq);
    const [client, server] = Object.values(new WebSocketPair());
    this.ctx.acceptWebSocket(server);
    server.send(JSON.stringify({ type: "hello", seq }));
    this.#advance(server, { sent: seq, acked: seq, replaying: true });
    return new Response(null, { status: 101, webSocket: client });
  }

  webSocketMessage(socket, message) {
    const state = socket.deserializeAttachment();
    this.#advance(socket, { ...state, acked: Math.min(JSON.parse(message).seq, state.sent) });
  }

  webSocketClose(socket) {
    socket.close(1000);
  }

  #advance(socket, state) {
    if (state.replaying && state.acked >= state.sent) {
      const rows = this.sql.exec("SELECT seq, channel, ts FROM bells WHERE seq > ? ORDER BY seq LIMIT 100", state.sent).toArray();
      for (const row of rows) socket.send(frame(row));
      state = { ...state, sent: rows.at(-1)?.seq ?? state.sent, replaying: rows.length === 100 };
    }
    socket.serializeAttachment(state);
  }
}
