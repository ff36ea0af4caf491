"use strict";

// Plays the audio that the page contains. It is decoded whole, since seeking would be inexact.

let context = null;
let decoded = { holder: null, buffer: null }; // Only the last, since a minute takes 11 MB.
let playing = null;

function warn(message) {
  document.querySelector("#warning").textContent = message;
  document.querySelector("nav").hidden = false;
}

function stop() {
  playing?.source?.stop();
  playing?.button.classList.remove("playing");
  playing = null;
}

async function play(button) {
  stop();
  const own = (playing = { button });
  button.classList.add("playing");
  context ??= new AudioContext();
  context.resume();
  const holder = button.closest("[data-sound]");
  if (holder !== decoded.holder) {
    const bytes = Uint8Array.from(atob(holder.dataset.sound), (each) => each.charCodeAt(0));
    decoded = { holder, buffer: context.decodeAudioData(bytes.buffer) };
  }
  const buffer = await decoded.buffer.catch(() => warn("This browser cannot play Opus audio."));
  if (playing !== own) return; // Another click came first.
  if (!buffer) return stop();
  own.source = new AudioBufferSourceNode(context, { buffer });
  own.source.connect(context.destination);
  own.source.onended = () => playing === own && stop();
  own.source.start(0, button.dataset.start, button.dataset.end - button.dataset.start);
}

