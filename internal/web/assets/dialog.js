// An action's form is shown over the page that asked for it.

const dialog = document.getElementById("dialog");

async function fetchSheet(address, busy) {
  busy.setAttribute("aria-busy", "true");
  const sheet = await fetchPage(address).then(({ page }) => page.querySelector("form.sheet"), () => null);
  busy.removeAttribute("aria-busy");
  if (!sheet) location.assign(address); // its own page says what is wrong
  return sheet;
}

on("click", "a[data-dialog]", async (link, event) => {
  event.preventDefault();
  const sheet = await fetchSheet(link.href, link);
  if (!sheet) return;
  dialog.replaceChildren(sheet);
  dialog.showModal();
  watchPatches(dialog);
  dialog.querySelector(".previewed details:only-child")?.setAttribute("open", "");
});

on("click", "dialog [data-close]", (_, event) => {
  event.preventDefault();
  dialog.close();
});

// A choice that changes what will happen gets a new preview.
on("change", "[data-preview]", async ({ form, id }) => {
  const choices = [...form.querySelectorAll("[data-preview]:checked")].map((input) => [input.name, input.value]);
  const sheet = await fetchSheet(withFields(form.action, choices), form);
  if (!sheet) return;
  form.replaceWith(sheet);
  watchPatches(sheet);
  document.getElementById(id)?.focus();
});

// A second click must not do it twice.
on("submit", "form", (form, event) => {
  if (form.method !== "post") dialog.close();
  else if (form.hasAttribute("aria-busy")) event.preventDefault();
  else form.setAttribute("aria-busy", "true");
});

addEventListener("pageshow", () => document.querySelectorAll("[aria-busy]").forEach((element) => element.removeAttribute("aria-busy")));
