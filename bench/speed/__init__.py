"""Speed and memory benchmarks, compared with other tools: one module per topic."""
