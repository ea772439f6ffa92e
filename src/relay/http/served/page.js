// What every screen gains with JavaScript: times and dates in the reader's zone, Copy buttons,
// counts that follow a backlog, and rows that open on a click and are found again on going back.

const HOUR = { hour: "numeric", minute: "2-digit" };
const COPIED_MS = 2000;
const FOLLOW_MS = { soonest: 1000, latest: 60_000 };

export function localise(within) {
  for (const time of within.querySelectorAll("time")) {
    const moment = new Date(time.dateTime);
    const year = moment.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
    const day = time.matches(".hour") ? {} : { year, month: "short", day: "numeric" };
    time.textContent = moment.toLocaleString(undefined, { ...day, ...HOUR });
    time.title = time.dateTime;
  }
}

function addCopyButton(block) {
  const code = block.querySelector("code");
  const button = Object.assign(document.createElement("button"), { type: "button", className: "quiet", textContent: "Copy" });
  button.onclick = async () => {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), COPIED_MS);
  };
  block.append(button);
}

// The offsets from UTC where the first day starts and the last one ends, as dates.py reads them.
function zoneFor(query) {
  const offsets = ["since", "until"].map((name, daysLater) => {
    const date = query.get(name)?.trim().match(/^(\d{4})-?(\d\d)-?(\d\d)$/);
    return date ? -new Date(date[1], date[2] - 1, Number(date[3]) + daysLater).getTimezoneOffset() : 0;
  });
  return offsets.some(Boolean) ? offsets.join() : null;
}

function setZone(query) {
  const zone = zoneFor(query);
  if (zone) query.set("zone", zone);
  else query.delete("zone");
}

function openRow(click) {
  const row = click.target.closest(".events .event");
  const link = row?.querySelector(".subject a");
  const clicked = click.target.closest("a");
  if (!row || (clicked && clicked !== link)) return;
  if (click.detail && !getSelection().isCollapsed) return click.preventDefault(); // Text was selected.

  const back = new URL(document.body.dataset.here, location);
  back.searchParams.set("row", row.id.replace("event-", ""));
  back.hash = row.id;
  history.replaceState(null, "", back);
  history.scrollRestoration = "manual"; // New rows will have moved it.
  if (!clicked) location.assign(link.href);
}

// A backlog's counts follow it as it drains. Each look is a request, so they come further apart.
function follow(wait = FOLLOW_MS.soonest) {
  const following = [...document.querySelectorAll("[data-follows]")];
  if (!following.length) return;
  setTimeout(async () => {
    if (document.hidden) return document.addEventListener("visibilitychange", () => follow(), { once: true });
    const answer = await fetch(document.body.dataset.here).catch(() => null);
    if (!answer?.ok) return;
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    for (const part of following) {
      const renewed = page.getElementById(part.id);
      if (!renewed) return;
      if (part.contains(document.activeElement)) continue; // The keyboard keeps its place.
      part.replaceWith(renewed);
      localise(renewed);
    }
    follow(Math.min(1.3 * wait, FOLLOW_MS.latest));
  }, wait);
}

localise(document);
follow();
for (const zone of document.querySelectorAll("input[name=tz]")) zone.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
if (navigator.clipboard) document.querySelectorAll("pre.copy, .prose pre").forEach(addCopyButton);

const address = new URL(location);
const search = document.querySelector("form.search");
if (search) {
  search.addEventListener("formdata", ({ formData }) => setZone(formData));
  document.addEventListener("click", openRow);
  document.getElementById(`event-${address.searchParams.get("row")}`)?.scrollIntoView({ block: "center" });
}

if (search && zoneFor(address.searchParams) !== address.searchParams.get("zone")) {
  setZone(address.searchParams); // The link was typed, or was made in another zone.
  location.replace(address);
} else if (address.searchParams.has("done")) {
  address.searchParams.delete("done"); // A reload should not say again what the last form did.
  history.replaceState(null, "", address);
}
