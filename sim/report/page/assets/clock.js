// Playback clock for a time interval with an optional skipped range. A position on its axis is in [0, 1].
import { clamp } from "./numbers.js";
import { createPlaybackControls } from "./playback_controls.js";

const SKIPPED_WIDTH = 0.1;
const SLIDER_STEP_COUNT = 1000;
const DEFAULT_SPEED_INDEX = 1;

// `skipped` is {start, end} or undefined. The ranges before and after it have the same scale.
export function createSkippingAxis(length, skipped) {
  const { start, end } = skipped || { start: length, end: length };
  const gap = skipped ? SKIPPED_WIDTH : 0;
  const gapStart = (1 - gap) * (start / (length - (end - start)) || 0);
  const times = [0, start, end, length];
  const layout = [0, gapStart, gapStart + gap, 1];
  const convert = (from, to) => (value) => {
    const piece = value <= from[1] ? 0 : value <= from[2] ? 1 : 2;
    const along = clamp((value - from[piece]) / (from[piece + 1] - from[piece]) || 0, 0, 1);
    return (1 - along) * to[piece] + along * to[piece + 1];
  };
  return { getPosition: convert(times, layout), getTime: convert(layout, times) };
}

export class Clock {
  // Calls show(time) at each change. `speeds` holds [name, factor] pairs; DEFAULT_SPEED_INDEX selects the initial one.
  constructor({ title, speeds, show }) {
    Object.assign(this, { show, position: 0, speed: speeds[DEFAULT_SPEED_INDEX][1] });
    const controls = {
      toggle: () => (this.request ? this.pause() : this.play()),
      step: (direction) => this.step(direction),
      seek: (stop) => this.jump(stop / SLIDER_STEP_COUNT),
      setSpeed: (index) => {
        this.speed = speeds[index][1];
      },
    };
    const names = speeds.map(([name]) => name);
    this.bar = createPlaybackControls(controls,
      { title, last: SLIDER_STEP_COUNT, speeds: names, defaultSpeedIndex: DEFAULT_SPEED_INDEX });
    this.element = this.bar.element;
  }

  // Sets the time axis, which plays in `durationMs` at the default speed. Back and Next seek to the times in `stops`.
  load({ axis, stops, describe, durationMs }) {
    Object.assign(this, { axis, describe, durationMs });
    this.stops = [0, ...stops.map(axis.getPosition), 1].sort((a, b) => a - b);
  }

  goTo(container) {
    this.position = clamp(container, 0, 1);
    const time = this.axis.getTime(this.position);
    this.bar.showPosition(this.position * SLIDER_STEP_COUNT, this.describe(time));
    this.show(time);
  }

  jump(container) {
    this.pause();
    this.goTo(container);
  }

  step(direction) {
    const ahead = this.stops.filter((stop) => direction * (stop - this.position) > 0);
    if (ahead.length) this.jump(direction > 0 ? ahead[0] : ahead[ahead.length - 1]);
  }

  pause() {
    cancelAnimationFrame(this.request);
    this.request = 0;
    this.bar.showPlaying(false);
  }

  play() {
    if (this.position === 1) this.goTo(0);
    this.bar.showPlaying(true);
    let before;
    const advance = (now) => {
      this.goTo(this.position + (this.speed * (now - (before || now))) / this.durationMs);
      before = now;
      if (this.position < 1 && this.element.isConnected) this.request = requestAnimationFrame(advance);
      else this.pause();
    };
    this.request = requestAnimationFrame(advance);
  }
}
