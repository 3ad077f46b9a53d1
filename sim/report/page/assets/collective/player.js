// Collective animation: one algorithm, or two side by side on one clock.
import { Clock, createSkippingAxis } from "../clock.js";
import { createCaption, html, createMenu, replaceContent, createSection } from "../dom.js";
import { createFigure } from "../figure.js";
import { formatBytes, formatCount, formatQuantity, formatSeconds } from "../format.js";
import { clamp, groupBy, findMax, sum } from "../numbers.js";
import { createChunkColorMap, getCommonSum } from "./buffers.js";
import { reconstructBuffers, decodeNetwork, createTracePlayback, findCurrentRound } from "./trace_playback.js";
import { createScene } from "./scene.js";

const PLAYBACK_SPEEDS = [["slow", 0.4], ["normal", 1], ["fast", 3], ["fastest", 10]];
const PAUSED_ROUND_FRACTION = 0.35; // Next pauses at this fraction of a round, while chunks are in flight

const KIND_CAPTIONS = new Map([
  ["all-reduce", "A partial sum moves on and is added to its receiver's. A finished chunk is then copied to all."],
  ["reduce-scatter", "A partial sum moves on and is added to its receiver's, until each has a finished shard."],
  ["all-gather", "Each starts with one shard, which is copied to all."],
  ["all-to-all", "A chunk has the colour of the device that it is for, so each ends in one colour."],
  ["collective-permute", "Each sends its whole buffer to one other."],
  ["collective-broadcast", "A broadcast is timed as an all-reduce in which all but the first put in 0."],
]);

function describeRound(playback, index) {
  const { label, moves, start_s: start, end_s: end } = playback.steps[index];
  if (index === 0) return [html("strong", {}, "Launch"), `: nothing moves for ${formatSeconds(end - start)}.`];
  const sizes = [...groupBy(moves, (move) => formatBytes(move.size)).keys()];
  const size = sizes.length === 1 ? sizes[0] : `up to ${formatBytes(findMax(moves.map((move) => move.size)))}`;
  return [html("strong", {}, `Round ${index} of ${playback.steps.length - 1}`),
    `, ${label}: ${formatQuantity(moves.length, "message")} of ${size} in ${formatSeconds(end - start)}.`];
}

function describeCompletion(playback, buffers) {
  const inUse = buffers.filter((buffer) => buffer.some((cell) => cell.terms > 0));
  const sums = new Set(inUse.map((buffer) => getCommonSum(buffer, playback.fullTerms)));
  const hasCommonSum = playback.fullTerms > 1 && sums.size === 1 && !sums.has(undefined);
  return [html("strong", {}, "Done"),
    ` in ${formatSeconds(playback.length)}, after ${formatQuantity(playback.steps.length - 1, "round")}.`,
    hasCommonSum && ` All ${formatCount(inUse.length)} devices hold the full sum, ${[...sums][0]}.`];
}

// Draws the rounds on the clock's scale, so that a faster algorithm has a shorter strip.
function createRoundStrip(playback, clockLength) {
  const ticks = playback.steps.map((step, index) => html("span", {
    class: index === 0 ? "launch" : step.label.startsWith("all-gather") && "gathers",
    title: step.label,
    style: { width: `${(100 * (step.end_s - step.start_s)) / clockLength}%` },
  }));
  const overlay = html("div", { class: "overlay" });
  return { element: html("div", { class: `step-strip ${ticks.length <= 32 ? "few" : ""}` }, ticks, overlay), overlay };
}

function createTracePanel(playback, { network, groupSize }, clockLength) {
  const getColor = createChunkColorMap(playback, groupSize, network.devices.length);
  const [status, strip] = [html("p", { class: "status" }), createRoundStrip(playback, clockLength)];
  let [scene, shownStep, shownTime] = [null, -1, 0];
  const diagram = createFigure(`${playback.algorithm}, round by round`, (width) => {
    [scene, shownStep] = [createScene(width, network, playback, getColor), -1];
    show(shownTime);
    return scene;
  });

  function show(now) {
    shownTime = now;
    strip.overlay.style.left = `${(100 * now) / clockLength}%`;
    if (!scene) return;
    const index = findCurrentRound(playback, now);
    const step = playback.steps[index];
    if (index !== shownStep) {
      const buffers = reconstructBuffers(playback, network.devices.length, index);
      scene.showStep(step, buffers);
      replaceContent(status, step ? describeRound(playback, index) : describeCompletion(playback, buffers));
      shownStep = index;
    }
    scene.showProgress(step ? (now - step.start_s) / (step.end_s - step.start_s) : 0);
  }
  return { content: [strip.element, status, diagram.element], save: diagram.save, show };
}

// Playback is linear in simulated time. At normal speed a round averages 1.5 s.
function computePlaybackTiming(playbacks, length) {
  const getPauseTime = (step) => step.start_s + PAUSED_ROUND_FRACTION * (step.end_s - step.start_s);
  return {
    axis: createSkippingAxis(length),
    stops: playbacks.flatMap((playback) => playback.steps.slice(1).map(getPauseTime)),
    describe: (now) => `${formatSeconds(now)} of ${formatSeconds(length)}`,
    durationMs: clamp(1500 * findMax(playbacks.map((playback) => playback.steps.length)), 5000, 60000),
  };
}

function createPlayerCaption(collective, playbacks, { devices, links }) {
  const { kind, group_size: groupSize } = collective;
  const fullSum = sum(devices.slice(0, groupSize).map((_, index) => index + 1));
  const isReduction = kind === "all-reduce" || kind === "reduce-scatter";
  const hasOtherAlgorithms = playbacks.length < 2 && kind !== "collective-permute" &&
    playbacks[0].algorithm !== "traffic";
  return createCaption(
    "A box is a device's buffer, cut into chunks, and the strip above has a block for each round. ",
    kind !== "collective-broadcast" && "The first device puts in 1s, the second 2s, and so on. ",
    isReduction && `A chunk is faint until it has the full sum, ${fullSum}. `,
    KIND_CAPTIONS.get(kind),
    links.some((link) => link.state === "dead") && " A cross is a dead link.",
    playbacks.some((playback) => playback.hasDetour) && " Orange arrows are the detour round it.",
    links.some((link) => link.state === "slow") && " A ring marks a slow link.",
    " Point at a chip, or tap it, for its sums. ",
    hasOtherAlgorithms && ["To play two algorithms side by side, add ", html("code", {}, "--algorithm all"), "."]);
}

function createTracePlayer(collective, network, playbacks) {
  const selected = playbacks.length > 1 ? [0, playbacks.length - 1] : [0];
  const container = html("div", { class: "panels" });
  let panels = [];
  const show = (now) => panels.forEach((panel) => panel.show(now));
  const clock = new Clock({ title: "Time", speeds: PLAYBACK_SPEEDS, show });
  const headers = selected.map((index, side) => {
    const names = playbacks.map((playback) => `${playback.algorithm}: ${formatSeconds(playback.length)}`);
    const onSelect = (selectedIndex) => {
      selected[side] = selectedIndex;
      load();
      headers[side].querySelector("select").focus();
    };
    return playbacks.length > 2 ? createMenu("Algorithm", names, onSelect, index) : html("h3", {}, names[index]);
  });

  function load() {
    const shown = selected.map((index) => playbacks[index]);
    const length = findMax(shown.map((playback) => playback.length));
    panels = shown.map((playback) => createTracePanel(playback, { network, groupSize: collective.group_size }, length));
    replaceContent(container, panels.map((panel, side) =>
      html("div", { class: "panel" },
        html("div", { class: "controls" }, headers[side], panel.save), panel.content)));
    clock.load(computePlaybackTiming(shown, length));
    clock.jump(0);
  }
  load();
  const player = html("div", { class: "collective-player", tabindex: -1, onkeydown: clock.bar.onkeydown },
    clock.bar.element, container);
  return [player, createPlayerCaption(collective, playbacks, network)];
}

// Rows of the largest size have traces, fastest first. The fastest and the slowest are selected initially.
export function createPlayerSection(collective) {
  const title = "Round by round";
  const network = decodeNetwork(collective.network);
  const playbacks = network ? collective.rows.map((row) => createTracePlayback(row, network)).filter(Boolean) : [];
  const untracedRows = [...groupBy(collective.rows.filter((row) => row.film.refusal), (row) => row.film.refusal)];
  const notices = untracedRows.map(([reason, rows]) => html("p", { class: "unavailable" },
    `${playbacks.length ? rows.map((row) => row.algorithm).join(", ") : "This collective"} does not play: ${reason}.`));
  if (playbacks.length) return createSection(title, null, createTracePlayer(collective, network, playbacks), notices);
  if (notices.length) return createSection(title, null, notices);
  return createSection(title, null,
    html("p", { class: "unavailable" }, "This result was saved without its rounds. Add --timeline to keep them."));
}
