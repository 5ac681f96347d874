// The part of a page with data-live keeps itself up to date, while the page can be seen.

const live = () => document.querySelector("[data-live]");
let refreshes = 0;

/** Carries what the reader has typed, picked and focused over to a fresh copy. */
function replaceLive(fresh) {
  const old = live();
  const focused = old.contains(document.activeElement) && document.activeElement.id;
  const twin = (element) => fresh.querySelector(`#${CSS.escape(element.id)}`);
  const known = new Set([...old.querySelectorAll(".turn")].map((turn) => turn.id));
  for (const turn of fresh.querySelectorAll(".turn[id]")) turn.classList.toggle("fresh", !known.has(turn.id));
  for (const input of old.querySelectorAll("input[id]")) twin(input)?.replaceWith(input);
  old.replaceWith(fresh);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  showTimes();
}

async function refresh() {
  const mine = ++refreshes;
  const { page, status } = await fetchPage(location.href).catch(() => ({}));
  if (mine !== refreshes) return;
  const fresh = page?.querySelector("[data-live]");
  document.documentElement.classList.toggle("is-offline", !fresh);
  if (fresh) replaceLive(fresh);
  else if (status === 401 || page?.querySelector(".page-outage")) location.reload();
}

// A browser has few connections to a host, so a hidden page gives its own up.
let events;
function listen() {
  events?.close();
  if (document.hidden) return;
  const own = (events = new EventSource(live().dataset.events));
  own.onmessage = ({ data }) => {
    document.documentElement.classList.remove("is-offline");
    if (data !== live().dataset.version) refresh();
  };
  own.onerror = () => {
    own.close();
    setTimeout(() => own === events && refresh().then(listen), 2000);
  };
}

if (live()?.dataset.events) {
  listen();
  document.addEventListener("visibilitychange", listen);
} else if (live()) {
  setInterval(() => document.hidden || refresh(), 10_000);
}

// A page that waits for something loads again once the server would show another.
if (document.querySelector("[data-retry]")) {
  const kind = (page) => page.querySelector("main").className;
  const retry = async () => {
    const { page } = document.hidden ? {} : await fetchPage(location.href).catch(() => ({}));
    if (page && kind(page) !== kind(document) && !document.querySelector("[aria-busy]")) location.reload();
    else setTimeout(retry, 3000);
  };
  setTimeout(retry, 3000);
}

let searching;
on("input", "[data-search]", (form) => {
  history.replaceState(null, "", withFields("/", new FormData(form)));
  clearTimeout(searching);
  searching = setTimeout(refresh, 150);
});
