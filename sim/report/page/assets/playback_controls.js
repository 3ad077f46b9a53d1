// Playback buttons and their keyboard shortcuts. The caller owns the clock.
import { createButton, html, createMenu } from "./dom.js";

// `clock` has toggle(), step(1 or -1), seek(position from 0 to `last`) and setSpeed(index in `speeds`).
export function createPlaybackControls(clock, { title, last, speeds, defaultSpeedIndex }) {
  const counter = html("output");
  const oninput = () => clock.seek(Number(slider.value));
  const slider = html("input", { type: "range", min: 0, max: last, "aria-label": title, oninput });
  const play = html("button", { type: "button", class: "play", onclick: clock.toggle }, "Play");
  const element = html("div", { class: "player" },
    play, createButton("‹ Back", () => clock.step(-1)), createButton("Next ›", () => clock.step(1)), slider, counter,
    createMenu("Speed", speeds, clock.setSpeed, defaultSpeedIndex));

  function onkeydown(event) {
    if (event.defaultPrevented || event.target.matches("input, select") || event.altKey || event.metaKey) return;
    if (event.key === "ArrowRight" || event.key === "ArrowLeft") {
      clock.step(event.key === "ArrowRight" ? 1 : -1);
    } else if (event.key === " " && !event.target.matches("button, summary")) {
      event.preventDefault();
      clock.toggle();
    }
  }
  function showPosition(container, text) {
    slider.value = container;
    counter.textContent = text;
  }
  function showPlaying(playing) {
    play.textContent = playing ? "Pause" : "Play";
  }
  return { element, onkeydown, showPosition, showPlaying };
}
