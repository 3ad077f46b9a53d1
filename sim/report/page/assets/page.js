// Renders the report with the view for its command.
import { renderCollective } from "./views/collective.js";
import { renderComparison } from "./views/compare.js";
import { renderDiff } from "./views/diff.js";
import { html, replaceContent } from "./dom.js";
import { getUnique } from "./numbers.js";
import { renderCapacityPlan, renderShardingPlan } from "./views/plan.js";
import { renderServiceComparison, renderService } from "./views/serving.js";
import { renderRun } from "./views/run.js";
import { readReport } from "./schema/report.js";
import { renderSweep } from "./views/sweep.js";
import { initializeTheme } from "./theme.js";
import { readReportText } from "./unpack.js";

const VIEWS = new Map([
  ["compare", renderComparison], ["collective", renderCollective], ["sweep", renderSweep], ["plan", renderShardingPlan],
  ["diff", renderDiff],
]);
const SERVING_VIEWS =
  new Map([["serve", renderService], ["compare", renderServiceComparison], ["plan", renderCapacityPlan]]);

function drawPage(report) {
  const brand = html("span", {}, html("b", {}, "tpusim"), ` ${report.command}`);
  const checks = [report, ...report.results].filter((run) => run.validation)
    .map((run) => `${run.slice.generation}: ${run.validation}.`);
  replaceContent(document.querySelector("main"),
    html("div", { class: "masthead" }, brand, initializeTheme()),
    ((report.phase === "serve" ? SERVING_VIEWS : VIEWS).get(report.command) || renderRun)(report),
    html("footer", {}, html("p", {}, `Simulated by tpusim ${report.version}, not measured.`),
      getUnique(checks).map((text) => html("p", {}, text))));
}

readReportText().then((text) => drawPage(readReport(text)));
