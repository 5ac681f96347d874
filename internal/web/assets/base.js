// The scripts are joined into one module, with this first. Every page works without them.

/** Fetches a page as an inert document, whatever its status. No text is ever parsed as markup here. */
function fetchPage(address) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("GET", address);
    request.responseType = "document";
    request.setRequestHeader("X-Requested-With", "studio");
    request.onload = () => (request.response ? resolve({ page: request.response, status: request.status }) : reject(new Error("the answer is no page")));
    request.onerror = () => reject(new Error("the server did not answer"));
    request.send();
  });
}

/** Listens for an event on all elements that match, now and later. A click that asks for a new tab is left alone. */
function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target && !(event.ctrlKey || event.metaKey || event.shiftKey)) handle(target, event);
  });
}

function withFields(address, fields) {
  const url = new URL(address, location);
  for (const [name, value] of fields) if (value) url.searchParams.append(name, value);
  return url;
}

on("click", "[data-theme-switch]", () => {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  document.cookie = `cairn-theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
});

on("click", "[data-copy]", async (button) => {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code); // a page on plain HTTP has no clipboard
  await navigator.clipboard?.writeText(code.textContent);
  button.classList.add("copied");
  setTimeout(() => button.classList.remove("copied"), 1500);
});
