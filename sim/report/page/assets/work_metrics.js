// A run's throughput and cost per unit of work: tokens or samples for a model, FLOPs for a program.
import { formatFlopRate, formatThroughput } from "./format.js";

// `noun` is undefined for a program.
export function getWorkMetrics(run) {
  const noun = ["tokens", "samples"].find((name) => run.workload[`${name}_per_s`] > 0);
  if (!noun) {
    return { perChip: run.flops_per_s_per_chip, formatRate: formatFlopRate, cost: run.cost_per_step_usd,
      costUnit: "a step" };
  }
  return {
    noun,
    rate: run.workload[`${noun}_per_s`],
    perChip: run.workload[`${noun}_per_s_per_chip`],
    formatRate: (value) => `${formatThroughput(value)} ${noun}/s`,
    cost: run.workload[`cost_per_million_${noun}_usd`],
    costUnit: `a million ${noun}`,
  };
}
