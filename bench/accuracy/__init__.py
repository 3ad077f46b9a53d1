"""Compares tpusim with times measured on real TPUs. Each module of `suites` is one kind of workload."""
