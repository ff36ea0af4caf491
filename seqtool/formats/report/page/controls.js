// What clicks and keys do, the threshold, and the views of a long row.

const rows = [...document.querySelectorAll("article")];
const threshold = document.querySelector(".threshold input");
const rowsFromGap = JSON.parse(threshold.dataset.rowsFromGap);

function showThreshold() {
  const count = rowsFromGap[threshold.value];
  const all = rowsFromGap[0];
  document.querySelector("output").textContent =
    count === undefined
      ? `must be a whole number up to ${threshold.max}.`
      : `would drop ${count.toLocaleString("en")} of ${all.toLocaleString("en")} rows ` +
        `(${((100 * count) / all).toFixed(1)} %).`;
  if (count === undefined) return;
  document.querySelector("#threshold").textContent = threshold.value;
  for (const row of rows) row.classList.toggle("over", row.dataset.gap >= Number(threshold.value));
}

function showView(select) {
  const list = select.closest("article").querySelector(".passages");
  const key = select.value === "all" ? "order" : "rank";
  const sorted = [...list.children].sort((a, b) => a.dataset[key] - b.dataset[key]);
  for (const passage of sorted) list.append(passage);
  list.className = `passages ${select.value}`;
}

function visible(row, selector) {
  return [...row.querySelectorAll(selector)].filter((each) => each.getClientRects().length);
}

function goToRow(from, step) {
  const next = from ? rows[rows.indexOf(from) + step] : rows[0];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: next.offsetHeight > innerHeight / 2 ? "start" : "nearest" });
}

function goToWord(row, from, step) {
  const words = visible(row, "[data-start], .take");
  // A word that can be played stands for its correction too.
  const stops = words.filter((each) => !each.closest(".stack:has([data-start]) small"));
  const isBackwards = from.closest("p")?.dir === "rtl";
  stops[Math.max(0, stops.indexOf(from) + (isBackwards ? -step : step))]?.focus();
}

function correctionAt(target) {
  return target.closest(".stack, .unspoken, .unscripted")?.querySelector(".take");
}

document.addEventListener("click", ({ target }) => {
  const review = reviews.get(target.closest("article"));
  const button = target.closest("button, [data-start]");
  if (!button) return;
  if (button.dataset.start) button === playing?.button ? stop() : play(button);
  else if (button.matches("#export")) exportReview();
  else if (button.matches(".take")) review.take(button);
  else if (button.matches(".edit")) review.edit();
  else if (button.matches(".undo")) review.undo();
  else review.save({ mark: button.className });
});

document.addEventListener("keydown", (event) => {
  const { target } = event;
  const row = target.closest("article");
  const review = reviews.get(row);
  if (event.key === "Escape" && !event.isComposing) {
    stop();
    if (target.matches("textarea")) row.focus();
  }
  if (event.altKey || event.ctrlKey || event.metaKey || target.matches("textarea, input")) return;
  const playAll = () => visible(row, "[data-start]")[0]?.click();
  const actions = {
    j: () => goToRow(row, 1),
    k: () => goToRow(row, -1),
    ...(row && {
      p: playAll,
      arrowleft: () => goToWord(row, target, -1),
      arrowright: () => goToWord(row, target, 1),
    }),
    ...(target.dataset.start && { enter: () => target.click(), " ": () => target.click() }),
    ...(review && {
      r: () => review.save({ mark: "ok" }),
      d: () => review.save({ mark: "drop" }),
      c: () => review.edit(correctionAt(target)),
      h: () => correctionAt(target)?.click(),
      u: () => review.undo(),
    }),
  };
  // On a keyboard without Latin letters, a key's place stands for its letter.
  const key = /^[^\0-~]$/.test(event.key) ? event.code.replace("Key", "") : event.key;
  const action = actions[key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
});

document.addEventListener("change", ({ target }) => target.matches("select") && showView(target));
threshold.addEventListener("input", showThreshold);
document.querySelector("figure").hidden = !rowsFromGap[0];
showThreshold();
