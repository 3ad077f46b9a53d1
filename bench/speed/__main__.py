"""Measures every topic, or those named as arguments, and prints one Markdown table."""

import importlib
import sys

TOPICS = ["engine", "kernels", "network", "page", "parse", "python", "run", "serving", "studies", "systolic"]
COLUMNS = {"what": "What", "tpusim": "tpusim", "peer": "Peer, in the same run"}


def main() -> None:
    topics = sys.argv[1:] or TOPICS
    rows = [COLUMNS]
    for topic in topics:
        print(f"measuring {topic}", file=sys.stderr)
        rows += importlib.import_module(f".{topic}", __package__).run_benchmarks()
    widths = {key: max(len(row[key]) for row in rows) for key in COLUMNS}
    rows.insert(1, {key: "-" * width for key, width in widths.items()})
    for row in rows:
        print("| " + " | ".join(row[key].ljust(width) for key, width in widths.items()) + " |")


if __name__ == "__main__":
    main()
