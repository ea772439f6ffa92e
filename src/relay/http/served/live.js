// A screen's socket. It brings new events, takes deleted ones away, and notices a sign-in's end.

const { localise } = await import(`./page.js${new URL(import.meta.url).search}`);

const MAX_ROWS = 200;
const HUES = 8;
const PING_MS = 25_000;
const PONG_MS = 15_000;
const LASTED_MS = 30_000; // A relay that says hello and then fails has not recovered.
const RECOUNT_MS = { soonest: 500, latest: 60_000 };
const LONGEST_TIMER_MS = 2 ** 31;
const REVOKED = 4001; // the close code for a sign-in that has ended
const LEAVING_MS = 1000; // This tab's own form may be what ended it, and its answer is on the way.

const byId = (id) => document.getElementById(id);
const liveList = () => document.querySelector("#events[data-live]");
const isTimeline = Boolean(byId("listing"));
const filters = Object.fromEntries(Object.entries(JSON.parse(liveList()?.dataset.live ?? "{}")).filter(([, value]) => value));

let position; // where the socket resumes
let deletions; // relay's count of deletions, as of what the screen shows
let leaving; // whether the screen is being loaded afresh

function takeOverFrom(page) {
  ({ deletions, ...position } = JSON.parse(page.body.dataset.stream ?? "{}"));
}

// The socket brings every event that the reader may see, since the counts are of them all. But only
// relay can judge words and conditions, so with those it brings just what the list shows.
function onContent() {
  const conditions = (filters.where ?? "").split(/[\r\n]+/).filter((line) => line.trim());
  if (!filters.q && !conditions.length) return [];
  const named = Object.entries(filters).filter(([name]) => ["source", "kind", "q"].includes(name));
  return [...named, ...conditions.map((each) => ["where", each])];
}

function passesFilters(event) {
  const anyOf = (name, matches) => !filters[name] || filters[name].split(",").some((each) => matches(each.trim()));
  return anyOf("source", (source) => event.source === source) && anyOf("kind", (kind) => `${event.kind}.`.startsWith(`${kind}.`));
}

// An event's text only ever becomes textContent, and relay accepts no link but http and https.
function rowFor(event) {
  const row = document.importNode(byId("event-row").content.firstElementChild, true);
  const fill = (selector, properties) => Object.assign(row.querySelector(selector), properties);
  const filtered = (more) => `/?${new URLSearchParams({ ...filters, ...more })}`;
  const hue = [...event.source].reduce((sum, letter) => sum + letter.charCodeAt(0), 0) % HUES;
  Object.assign(row, { id: `event-${event.id}`, className: "event arrived" });
  fill(".source", { textContent: event.source, href: filtered({ source: event.source }), className: `source hue-${hue}` });
  fill(".kind", { textContent: event.kind, href: filtered({ kind: event.kind }) });
  fill(".subject a", { textContent: event.subject, pathname: `/events/${event.id}` });
  fill(".summary", { textContent: event.summary === event.subject ? "" : event.summary });
  fill(".outward", { href: event.link ?? "/", hidden: !event.link });
  fill("time", { dateTime: event.received_at });
  localise(row);
  return row;
}

function show(event) {
  const list = liveList();
  if (!list || !passesFilters(event)) return;
  byId("empty")?.remove();
  list.prepend(rowFor(event));
  if (list.childElementCount <= MAX_ROWS) return;
  list.lastElementChild.remove();
  for (const older of document.querySelectorAll(".older")) {
    const url = new URL(older.href);
    url.searchParams.set("before", list.lastElementChild.id.replace("event-", ""));
    Object.assign(older, { href: url, hidden: false });
  }
}

// Removes a deleted event from the screen. Returns true if that leaves nothing to look at.
function forget(id) {
  const shown = byId(`event-${id}`);
  shown?.remove();
  return Boolean(shown) && !byId("events")?.childElementCount;
}

// Fetches the timeline's rows again, and leaves its forms as they are. Other screens start again.
async function renew() {
  if (!isTimeline) return startAgain();
  byId("events").replaceChildren(); // At once, since one of them may have been deleted.
  const answer = await fetch(document.body.dataset.here).catch(() => null);
  const html = await answer?.text().catch(() => null);
  if (!html || answer.status === 429 || answer.status >= 500) {
    deletions = -1; // No hello has this count, so the next one fetches the rows again.
    return;
  }
  const page = new DOMParser().parseFromString(html, "text/html");
  const listing = page.getElementById("listing");
  if (!listing || page.body.dataset.name !== document.body.dataset.name) return startAgain();
  byId("listing").replaceWith(listing);
  localise(listing);
  replaceOverview(page.getElementById("overview").innerHTML);
  takeOverFrom(page);
}

// What someone has opened stays open, and the keyboard keeps its place.
function replaceOverview(html) {
  const overview = byId("overview");
  const wasOpen = overview.querySelector("details")?.open;
  const focused = overview.contains(document.activeElement) && document.activeElement;
  overview.innerHTML = html;
  localise(overview);
  if (wasOpen) overview.querySelector("details")?.setAttribute("open", "");
  const alike = focused && [...overview.querySelectorAll(focused.tagName)].find((each) => each.href === focused.href);
  if (alike) alike.focus({ preventScroll: true });
}

// Each recount is a request, so on a busy relay they come further and further apart.
const recount = (() => {
  let wait = RECOUNT_MS.soonest, last = -Infinity, timer;
  async function fetchCounts() {
    if (document.hidden) return document.addEventListener("visibilitychange", fetchCounts, { once: true });
    timer = undefined;
    last = performance.now();
    wait = Math.min(2 * wait, RECOUNT_MS.latest);
    const answer = await fetch("/overview").catch(() => null);
    if (answer?.ok) replaceOverview(await answer.text());
  }
  return () => {
    if (performance.now() - last > RECOUNT_MS.latest) wait = RECOUNT_MS.soonest;
    if (isTimeline) timer ??= setTimeout(fetchCounts, wait);
  };
})();

// Loads this screen afresh. A reload would send a rejected form again.
function startAgain() {
  leaving = true;
  document.querySelector("main").replaceChildren();
  location.replace(document.body.dataset.here);
}

function report(state, textContent) {
  if (liveList()) Object.assign(byId("link-state"), { textContent, className: `link-state ${state}`, hidden: false });
}

// Acks are billed as requests, so one is sent only at the first limit that the hello gives.
function acknowledger(limits, send) {
  let owed, timer;
  function flush() {
    if (owed) send(JSON.stringify({ type: "ack", seq: owed.seq }));
    clearTimeout(timer);
    owed = timer = undefined;
  }
  function owe(seq, bytes) {
    owed = { seq, count: (owed?.count ?? 0) + 1, bytes: (owed?.bytes ?? 0) + bytes };
    if (owed.count >= limits.count || owed.bytes >= limits.bytes) flush();
    else timer ??= setTimeout(flush, limits.ms);
  }
  return { owe, flush };
}

function follow(failures = 0, again = false) {
  if (leaving) return;
  // Other screens need only deletions and the sign-in's end, so they ask for a kind that none has.
  const wanted = isTimeline ? position : { kind: "no-kind.at-all" };
  const fields = [...Object.entries({ ...wanted, cursors: true, deletions: true }), ...onContent()];
  const url = new URL(`/events?${new URLSearchParams(fields)}`, location.href);
  url.protocol = url.protocol.replace("http", "ws");
  const socket = new WebSocket(url, "relay.events.v1");
  const send = (text) => socket.readyState === WebSocket.OPEN && socket.send(text);
  let acks, lasted, deadline = setTimeout(lost, PONG_MS);
  const pings = setInterval(() => {
    send("ping");
    deadline ??= setTimeout(lost, PONG_MS);
  }, PING_MS);

  socket.onmessage = ({ data }) => {
    clearTimeout(deadline);
    deadline = undefined;
    if (data === "pong") return;
    const frame = JSON.parse(data);
    if (frame.type === "hello") {
      // The storage was replaced, or something was deleted while no socket was open.
      if (frame.gap || (deletions ?? frame.deletions) !== frame.deletions) return lost({ stale: true });
      acks = acknowledger(frame.ack, send);
      lasted = setTimeout(() => (failures = 0), LASTED_MS);
      report("on", "Live");
      if (again) checkCaller();
    } else if (frame.type === "event") {
      show(frame.event);
      acks.owe(frame.seq, new TextEncoder().encode(data).length);
      recount();
    } else if (frame.type === "deleted" && deletions !== undefined) {
      deletions = frame.deletions;
      if (frame.ids.filter(forget).length) return lost({ stale: true });
      recount();
    }
    if (!frame.cursor) return;
    position.after = frame.cursor;
    delete position.epoch; // The cursor holds its own.
  };
  socket.onclose = lost;

  async function lost({ code, stale } = {}) {
    acks?.flush();
    socket.onmessage = socket.onclose = null;
    socket.close();
    [lasted, deadline, pings].forEach((timer) => clearTimeout(timer));
    report("off", "Reconnecting");
    if (code === REVOKED) return setTimeout(startAgain, LEAVING_MS);
    if (stale) await renew();
    else if (!acks) checkCaller();
    const wait = Math.min(500 * 2 ** failures, 60_000) * (0.5 + Math.random() / 2);
    setTimeout(follow, wait, failures + 1, true);
  }
}

// Asks who is signed in, because the socket cannot tell: a browser does not say why one was
// refused, and a public relay accepts one from a reader who has been signed out.
async function checkCaller() {
  const answer = await fetch("/api/me").catch(() => null);
  const name = answer?.ok ? ((await answer.json()).name ?? "") : document.body.dataset.name;
  if (answer?.status === 401 || name !== document.body.dataset.name) startAgain();
}

const { sessionLeft } = document.body.dataset;
if (sessionLeft && sessionLeft < LONGEST_TIMER_MS) setTimeout(startAgain, Number(sessionLeft));
takeOverFrom(document);
follow();
