// Notify this device. A browser has one push subscription, and the relay has a notification for
// each filter that goes to it. This browser remembers which those are.

const STORED_AS = "relay-device";
const { name: owner, signIn } = document.body.dataset;
const panel = document.getElementById("device");
const button = panel?.querySelector("button");

const troubles = new Map(); // by notification's id: why nothing reaches it for now

const ON_IOS =
  "On an iPhone or iPad, first add this page to the Home Screen from the Share menu, and open it from there.";
const BLOCKED = "This browser blocks notifications from this site. Allow them in its settings, and try again.";

function remembered() {
  return JSON.parse(localStorage.getItem(STORED_AS)) ?? { owner, endpoint: null, wanted: [] };
}

function remember(device) {
  if (device.wanted.length) localStorage.setItem(STORED_AS, JSON.stringify(device));
  else localStorage.removeItem(STORED_AS);
}

async function call(method, path, fields) {
  const answer = await fetch(`/api/${path}`, { method, body: fields && JSON.stringify(fields) });
  if (answer.status === 404) return null;
  const result = answer.status === 204 ? {} : await answer.json();
  if (!answer.ok) throw new Error(result.message);
  return result;
}

async function pushManager() {
  await navigator.serviceWorker.register("/service-worker.js");
  return (await navigator.serviceWorker.ready).pushManager;
}

// A browser can drop its subscription at any time, and the relay's key changes with its identity.
async function subscribe() {
  const [manager, { key }] = await Promise.all([pushManager(), call("GET", "push-key")]);
  const wantedKey = atob(key.replaceAll("-", "+").replaceAll("_", "/"));
  let subscription = await manager.getSubscription();
  if (subscription && String.fromCharCode(...new Uint8Array(subscription.options.applicationServerKey)) !== wantedKey) {
    await subscription.unsubscribe();
    subscription = null;
  }
  const applicationServerKey = Uint8Array.from(wantedKey, (byte) => byte.charCodeAt(0));
  subscription ??= await manager.subscribe({ userVisibleOnly: true, applicationServerKey });
  const { endpoint, keys } = subscription.toJSON();
  return { url: endpoint, keys };
}

async function unsubscribe() {
  const manager = await pushManager();
  const subscription = await manager.getSubscription();
  await subscription?.unsubscribe();
}

function add(address, filter) {
  return call("POST", "notifications", { format: "push", ...address, ...filter });
}

function troubleWith({ state, last_error, notice }) {
  if (state === "active") return notice;
  return `This device's notification is ${state}${state === "failing" ? ` (${last_error})` : ""}. See the Notifications screen.`;
}

// Tells the relay of a new endpoint or sign-in. Returns whether any notification has ended.
async function renew() {
  const device = remembered();
  if (!device.wanted.length) return false;
  const kept = [];
  if (device.owner === owner && Notification.permission === "granted") {
    const address = await subscribe();
    const hasMoved = address.url !== device.endpoint;
    for (const { id, filter } of device.wanted) {
      const path = `notifications/${id}`;
      let found = await (hasMoved || signIn !== device.signIn ? call("PATCH", path, address) : call("GET", path));
      // The relay removes a device whose endpoint has died. One that a person removed stays so.
      if (!found && hasMoved) found = await add(address, filter);
      if (!found) continue;
      kept.push({ id: found.id, filter });
      troubles.set(found.id, troubleWith(found));
    }
    device.endpoint = address.url;
  }
  remember({ ...device, signIn, wanted: kept });
  if (!kept.length) await unsubscribe();
  return device.owner === owner && kept.length < device.wanted.length;
}

// The timeline's filter with its lists sorted, so that it is recognised however it was typed.
function filterShown() {
  const { source, kind, q, where } = JSON.parse(button.dataset.filter);
  const sorted = (text, separator) => text?.split(separator).map((each) => each.trim()).filter(Boolean).sort();
  const filter = { source: sorted(source, ","), kind: sorted(kind, ","), q, where: sorted(where, "\n") };
  return Object.fromEntries(Object.entries(filter).filter(([, value]) => value?.length));
}

function entryFor(filter) {
  return remembered().wanted.find((each) => JSON.stringify(each.filter) === JSON.stringify(filter));
}

async function start(filter) {
  // Safari asks only during the tap itself, so nothing may be awaited before this.
  if ((await Notification.requestPermission()) !== "granted") throw new Error(BLOCKED);
  const address = await subscribe();
  const { id } = await add(address, filter);
  const others = remembered().wanted.filter((each) => each.id !== id);
  remember({ owner, signIn, endpoint: address.url, wanted: [...others, { id, filter }] });
}

async function stop(entry) {
  await call("DELETE", `notifications/${entry.id}`);
  const device = remembered();
  remember({ ...device, wanted: device.wanted.filter((each) => each.id !== entry.id) });
}

function show(words) {
  if (!panel) return;
  const filter = filterShown();
  const what = Object.keys(filter).length ? "new events that match this filter" : "relay's alerts";
  const entry = entryFor(filter);
  const usual = entry ? (troubles.get(entry.id) ?? `This device is told of ${what}.`) : `Be told of ${what}.`;
  button.textContent = entry ? "Stop notifying this device" : "Notify this device";
  panel.querySelector("p").textContent = words ?? usual;
  panel.hidden = false;
}

// Shows a banner on whichever screen is open, since the person believes that they will be notified.
function warn(words) {
  const banner = Object.assign(document.createElement("p"), { className: "banner problem", role: "alert", textContent: words });
  document.getElementById("main").prepend(banner);
}

async function toggle() {
  button.disabled = true;
  try {
    const entry = entryFor(filterShown());
    await (entry ? stop(entry) : start(filterShown()));
    show();
  } catch (failure) {
    show(failure.message);
  }
  button.disabled = false;
}

if ("serviceWorker" in navigator && "PushManager" in window) {
  try {
    if (await renew()) warn("A notification to this device has ended. To get it again, use Notify this device on the timeline.");
  } catch (failure) {
    warn(`This device's notifications could not be checked. ${failure.message}`);
  }
  button?.addEventListener("click", toggle);
  show();
} else if (panel) {
  show("standalone" in navigator ? ON_IOS : "This browser cannot take notifications from this address.");
  button.disabled = true;
}
