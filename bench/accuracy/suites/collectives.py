"""Single collectives on measured slices."""

from collections.abc import Iterator

from accuracy.cases import Case, Fit, Suite, read_table

NS, US, GB = 1e-9, 1e-6, 1e9


def list_cases() -> Iterator[Case]:
    for row in read_table("collectives.csv"):
        placement_keys = [key for key in ("devices", "mesh", "axes") if row[key]]
        placement = [word for key in placement_keys for word in (f"--{key}", row[key].replace(" ", ","))]
        machine = ["--on", f"{row['generation']}:{row['shape']}", "--slices", row["slices"]]
        machine += ["--set", f"compiler.offload={row['offload']}"] if row["offload"] else []
        where = " ".join([row["shape"], *(f"{key} {row[key]}" for key in placement_keys)])
        yield Case(
            generation=row["generation"],
            kind=row["kind"] if row["slices"] == "1" else f"{row['kind']} across slices",
            description=f"{where}, {row['operand_bytes']} B",
            command=["collective", row["kind"], "--bytes", row["operand_bytes"], *machine, *placement],
            measured_s=float(row["time_us"]) * US,
            family=row["shape"],
            fitted=row["fitted"] == "yes",
        )


STARTUP = {"collective.startup": (0.5 * US, 6 * US)}
PERMUTE_STARTUP = {"collective.permute_startup": (0.5 * US, 6 * US)}
STEP = {"collective.step": (0.0, 1 * US)}
RING_STEP = {"collective.ring_step": (0.0, 1.5 * US)}

SUITE = Suite(
    title="Collectives",
    method="One collective on the slice and the devices that it was measured on, under the algorithm that "
    "tpusim expects of XLA. A family is a slice, so cross-validation predicts slices that the fit never saw. "
    "Each generation has only two to four of them.",
    cases=list_cases,
    fits=[
        Fit(
            ["v6e"],
            {
                **STARTUP,
                **STEP,
                **RING_STEP,
                **PERMUTE_STARTUP,
                "ici.efficiency": (0.88, 0.96),
                "ici.hop_latency": (0.3 * US, 0.8 * US),
                "collective.ring_depth": (1, 8),
                "dcn.efficiency": (0.15, 0.8),
                "collective.message": (0.0, 40 * NS),
                "collective.staging_bandwidth": (800 * GB, 2400 * GB),
                "collective.shuffle_bandwidth": (400 * GB, 1600 * GB),
            },
            "collectives on 5 slices, and one across two",
        ),
        Fit(
            ["v2"],
            {
                **STARTUP,
                **STEP,
                "ici.efficiency": (0.85, 1.0),
                "ici.hop_latency": (0.3 * US, 0.8 * US),
                "collective.staging_bandwidth": (300 * GB, 3000 * GB),
                "collective.core_bandwidth": (70 * GB, 130 * GB),
            },
            "all-reduces on 3 slices",
        ),
        # Both treat two cores as one device in a collective, so they share the software overheads.
        Fit(
            ["v4", "v5p"],
            {**STARTUP, "collective.step": (0.0, 2 * US), "collective.message": (0.0, 200 * NS)},
            "collectives on 4 slices of v4 and v5p together",
            generation_specific={
                "v4": PERMUTE_STARTUP,
                "v5p": {
                    **RING_STEP,
                    **PERMUTE_STARTUP,
                    "collective.mesh_efficiency": (0.3, 0.9),
                    "collective.shuffle_bandwidth": (150 * GB, 600 * GB),
                },
            },
        ),
        Fit(["v5e"], {"collective.mesh_efficiency": (0.5, 1.0)}, "large collectives on 3 slices"),
        Fit(
            ["tpu7x"],
            {
                "ici.efficiency": (0.88, 0.96),
                "collective.mesh_efficiency": (0.5, 1.0),
                "collective.offload_step": (2 * US, 10 * US),
                "collective.startup": (2 * US, 10 * US),
                "collective.staging_bandwidth": (2000 * GB, 12000 * GB),
            },
            "collectives on 3 slices, the large ones on SparseCores",
        ),
    ],
    not_validated=[
        "collectives on v3, on a wrapped or twisted 3D torus, and along one axis of a large slice",
        "reduce-scatter beyond one host, large permutes that share links, and broadcast",
        "the DCN, beyond one rough all-reduce and whole training steps",
        "routes round faulty links, and algorithms other than XLA's",
    ],
    order=40,
)
