// Diffs that did not come with the page are fetched as they near the screen, or when asked for.

async function loadPatch(link) {
  const old = link.closest(".patch");
  old.setAttribute("aria-busy", "true");
  const patch = await fetchPage(link.href).then(({ page }) => page.querySelector(".patch"), () => null);
  old.removeAttribute("aria-busy");
  if (!patch) {
    link.textContent = "It could not be loaded. Open it on its own page";
    delete link.dataset.patch;
    return;
  }
  if (old.contains(document.activeElement)) old.closest("details").querySelector("summary").focus({ preventScroll: true });
  old.replaceWith(patch);
}

const nearScreen = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) continue;
    nearScreen.unobserve(target);
    const link = target.querySelector("[data-patch=soon]");
    if (link) loadPatch(link);
  }
}, { rootMargin: "600px" });

function watchPatches(within) {
  for (const link of within.querySelectorAll("[data-patch=soon]")) {
    const file = link.closest("details");
    if (file.open) nearScreen.observe(file);
    else file.addEventListener("toggle", () => loadPatch(link), { once: true });
  }
}

on("click", "a[data-patch]", (link, event) => {
  event.preventDefault();
  loadPatch(link);
});

on("input", "[data-filter]", ({ value }) => {
  for (const link of document.querySelectorAll(".tree a")) {
    const file = document.getElementById(link.hash.slice(1));
    file.hidden = link.parentElement.hidden = !file.querySelector(".path").textContent.toLowerCase().includes(value.trim().toLowerCase());
  }
  for (const folder of document.querySelectorAll(".tree details")) {
    folder.parentElement.hidden = !folder.querySelector("li:not([hidden]) > a");
  }
});

watchPatches(document);
