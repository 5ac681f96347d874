// Times stay relative to now, and tell the reader's own date and time when pointed at.

function ago(time) {
  const minutes = (Date.now() - time) / 60_000;
  for (const [unit, length] of [["day", 1440], ["hour", 60], ["minute", 1]]) {
    const count = Math.floor(minutes / length);
    if (count >= 1) return `${count} ${unit}${count === 1 ? "" : "s"} ago`;
  }
  return "just now";
}

function showTimes() {
  for (const element of document.querySelectorAll("time")) element.textContent = ago(new Date(element.dateTime));
}

setInterval(showTimes, 30_000);
on("pointerover", "time, .turn", (target) => {
  const time = target.matches("time") ? target : target.querySelector("time");
  if (time) target.title = new Date(time.dateTime).toLocaleString();
});
