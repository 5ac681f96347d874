// Keys. An element with data-key is reached by that key, and j and k walk over those with data-step.

function step(by) {
  const steps = [...document.querySelectorAll("[data-step]")].filter((element) => !element.closest("[hidden]"));
  const current = steps.indexOf(document.activeElement);
  const next = current < 0 ? steps.find((element) => element.getBoundingClientRect().top >= 0) : steps[current + by];
  next?.focus({ preventScroll: true });
  next?.closest("li, tr, details").scrollIntoView({ block: next.matches("summary") ? "start" : "nearest" });
}

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=checkbox]), select");
  if (typing || dialog.open || event.metaKey || event.ctrlKey && !event.altKey) return; // both are down for AltGr
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (event.key === "j" || event.key === "k") step(event.key === "j" ? 1 : -1);
  else if (event.key === "?") document.getElementById("keys").togglePopover();
  else if (target?.matches("input")) target.focus();
  else if (target) target.click();
  else return;
  event.preventDefault();
});
