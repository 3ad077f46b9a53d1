"""Spreads a design sweep over a Dask cluster: python examples/dask_sweep.py [SCHEDULER ADDRESS]

Without an address it starts two workers on this machine. Workers need tpusim, but not JAX.
"""

import sys

from distributed import Client, LocalCluster

import tpusim

GRID = {
    "on": ["v5p-128", "v6e-64"],
    "hbm.bandwidth": ["0.5x", "1x", "2x"],
    "ici.link_bandwidth": ["0.5x", "1x", "2x"],
}

if __name__ == "__main__":
    cluster = (
        sys.argv[1] if sys.argv[1:] else LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None)
    )
    with Client(cluster) as client:
        print(tpusim.sweep("llama3-8b", fsdp=64, batch=64, seq=4096, vary=GRID, executor=client))
