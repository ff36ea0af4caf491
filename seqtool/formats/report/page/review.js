// The decisions on the rows, and their export as review.tsv.

const VERDICTS = { ok: "right", fixed: "corrected", drop: "dropped" };
const reviews = new Map();
let saves = 0;

// The one stretch in which two texts differ, as its start, its end and its new length.
function difference(before, after) {
  const shorter = Math.min(before.length, after.length);
  let start = 0;
  let tail = 0;
  while (start < shorter && before[start] === after[start]) start++;
  while (start + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  return [start, before.length - tail, after.length - tail - start];
}

class Review {
  constructor(row, number) {
    this.row = row;
    [this.id, this.original] = JSON.parse(row.dataset.row);
    this.number = number;
    this.box = row.querySelector("textarea");
    this.box.addEventListener("input", () => this.rewrite(this.box.value));
    // `changes` lets a correction find its word after the text has been edited.
    this.state = this.undecided = { mark: null, text: this.original, changes: [] };
    this.show();
  }

  save(state) {
    this.state = { ...this.state, ...state };
    saves++;
    storeState(this.number, this.state);
    this.show();
    showProgress();
  }

  get verdict() {
    const { mark, text } = this.state;
    if (mark === "drop" || text === this.original) return mark;
    return text.trim() ? "fixed" : "drop";
  }

  show() {
    const { row, verdict } = this;
    row.dataset.verdict = verdict ?? "";
    row.querySelector(".verdict").textContent = VERDICTS[verdict] ?? "";
    const undo = { hidden: !verdict && !this.undone, textContent: verdict ? "Undo" : "Redo" };
    Object.assign(row.querySelector(".undo"), undo);
    for (const each of ["ok", "drop"]) row.querySelector(`.${each}`).ariaPressed = verdict === each;
    if (this.box.value !== this.state.text) this.box.value = this.state.text;
    for (const button of row.querySelectorAll(".take")) {
      button.ariaDisabled = !this.placeOf(button);
    }
  }

  // Where a correction belongs now, or null if that part of the text has been changed.
  placeOf(button) {
    let [start, end] = JSON.parse(button.dataset.correction);
    for (const [from, to, length, taken] of this.state.changes) {
      if (taken === button.dataset.correction) return null;
      if (to <= start) [start, end] = [start, end].map((each) => each + length - (to - from));
      else if (from < end) return null;
    }
    return [start, end];
  }

  rewrite(text, change = difference(this.state.text, text)) {
    const changes = text === this.original ? [] : [...this.state.changes, change];
    this.save({ mark: null, text, changes });
  }

  take(button) {
    const place = this.placeOf(button);
    if (!place) return;
    let heard = JSON.parse(button.dataset.correction)[2];
    const { text } = this.state;
    let [start, end] = place;
    // Which space and comma go with a removed word depends on the neighbours that are still there.
    if (!heard && text[start - 1] === " ") start--;
    else if (!heard && text[end] === " ") end++;
    if (/[,.;:!?]/.test(text[start - 1] ?? ",")) {
      if (heard === ",") heard = "";
      else if (!heard && text[end] === ",") end++;
    }
    this.box.hidden = false;
    const change = [start, end, heard.length, button.dataset.correction];
    this.rewrite(text.slice(0, start) + heard + text.slice(end), change);
    this.reveal(start, start + heard.length);
  }

  // Scrolls the box to a part of a long text, which selecting it does not do.
  reveal(start, end) {
    const { box } = this;
    box.value = this.state.text.slice(0, start);
    const height = box.scrollHeight;
    box.value = this.state.text;
    box.setSelectionRange(start, end);
    box.scrollTop = height - 0.7 * box.clientHeight;
  }

  edit(button) {
    this.box.hidden = false;
    this.box.focus();
    const place = button && this.placeOf(button);
    if (place) this.reveal(...place);
  }

  // A second call brings the decisions back, since they may be all those on a book.
  undo() {
    if (this.verdict) this.undone = this.state;
    this.save(this.verdict ? this.undecided : this.undone);
    this.box.hidden = this.state.text === this.original;
  }
}

function showProgress() {
  const done = [...reviews.values()].filter((review) => review.verdict).length;
  document.querySelector("#counter").textContent = `${done} of ${reviews.size} reviewed`;
  Object.assign(document.querySelector("progress"), { max: reviews.size, value: done });
}

async function load() {
  const [before, all] = [saves, [...reviews.values()]];
  const states = await storedStates();
  if (saves !== before) return load(); // What was read is already out of date.
  for (const [number, state] of hasFailed ? [] : states) {
    all[number].state = state;
    all[number].box.hidden &&= state.text === all[number].original;
    all[number].show();
  }
  showProgress();
}

// As seqtool writes it. The backslash keeps a spreadsheet from running the cell as a formula.
function cell(text) {
  if (/^\\*[ \t\r\n]*(=|[-+@].*(\w\(|\|.*!))/s.test(text)) text = `\\${text}`;
  return /["\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function exportReview() {
  const lines = [["id", "verdict", "text"]];
  for (const { id, verdict, state } of reviews.values()) {
    if (verdict) lines.push([id, verdict, verdict === "fixed" ? state.text : ""]);
  }
  const table = lines.map((cells) => `${cells.map(cell).join("\t")}\n`);
  // A quoted header settles what the other quotes mean, even if someone adds a line by hand.
  if (table.some((line) => line.includes('"'))) table[0] = '"id"\t"verdict"\t"text"\n';
  const href = URL.createObjectURL(new Blob(table, { type: "text/tab-separated-values" }));
  Object.assign(document.createElement("a"), { href, download: "review.tsv" }).click();
  hasUnsaved = false;
}

document.querySelectorAll("[data-row]").forEach((row, i) => reviews.set(row, new Review(row, i)));
document.querySelector("nav").hidden = !reviews.size;
load();
addEventListener("focus", load); // The same report may be open in another tab.

