// Playback clock for the tile trace and the PE array. It handles keys only while its controls have focus.
import { Clock } from "../clock.js";

const TILE_PLAYING_MS = 15000;
const TILE_SPEEDS = [["slow", 1 / 3], ["normal", 1], ["fast", 3.75]];

export function createTileClock({ title, axis, stops, show, describe }) {
  const clock = new Clock({ title, speeds: TILE_SPEEDS, show });
  clock.load({ axis, stops, describe, durationMs: TILE_PLAYING_MS });
  clock.element.addEventListener("keydown", clock.bar.onkeydown);
  return clock;
}
