"use strict";

// A CTC model marks only a moment of each sound, so a little more is played on both sides.
const MARGIN_S = 0.1;
const audio = document.querySelector("audio");
const message = document.querySelector("footer p");
let loaded = null; // The row whose audio the player holds.
let current = null; // The button that is being played.

function release() {
  current?.classList.remove("playing");
  current = null;
}

function load(row) {
  const sources = row.dataset.audio.split(" ").map((url) => {
    const source = document.createElement("source");
    source.src = url;
    return source;
  });
  // The browser tries each in turn.
  sources.at(-1).addEventListener("error", () => {
    if (loaded !== row) return;
    message.textContent = "Cannot play it: the file is missing, or this browser lacks its format.";
    loaded = null;
    audio.pause();
    release();
  });
  audio.replaceChildren(...sources);
  audio.load();
  loaded = row;
}

function stopAtEnd(button) {
  if (button !== current || !button.dataset.end) return;
  const left = Number(button.dataset.end) + MARGIN_S - audio.currentTime;
  // "timeupdate" comes only four times a second, which is the length of a word.
  if (left > 0 || audio.readyState < audio.HAVE_CURRENT_DATA) setTimeout(stopAtEnd, 10, button);
  else audio.pause();
}

function play(button) {
  const row = button.closest("article");
  if (row !== loaded) load(row);
  release();
  current = button;
  button.classList.add("playing");
  message.textContent = "";
  document.querySelector("footer").hidden = false;
  audio.currentTime = Math.max(0, button.dataset.start - MARGIN_S);
  audio.play().catch(() => {}); // The next click may interrupt it. A source reports its own failure.
  stopAtEnd(button);
}

audio.addEventListener("pause", () => audio.paused && release());

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button) play(button);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") audio.pause();
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const row = event.target.closest("article");
  if (!step || !row || event.altKey || event.metaKey) return;
  const buttons = [...row.querySelectorAll("button")];
  buttons[buttons.indexOf(event.target) + step]?.focus();
  event.preventDefault();
});

document.querySelector(".hint").hidden = !document.querySelector("button");
