"""Third-party programs, as plain XLA."""

from collections.abc import Iterator

from accuracy.cases import Case, Suite, create_case, read_shared_cases

# The groups of each kind of program. A kind is one family for cross-validation.
KINDS = {
    "attention": ("attention", "splash_attention", "dot_product_attention"),
    "attention, backward": ("attention_vjp", "splash_attention_vjp", "dot_product_attention_vjp"),
    "attention in chunks": ("xla_chunked_attention", "xla_chunked_dot_product_attention"),
    "delta attention": ("kimi_delta_attention", "xla_chunked_kimi_delta_attention"),
    "hyper-connections": (
        "mhc_pre",
        "mhc_post",
        "mhc_lite_pre",
        "mhc_lite_post_vjp",
        "mhc_lite_post_and_pre_vjp",
    ),
    "logits and loss": (
        "logits_loss",
        "chunked_xla_logits_loss",
        "logits_loss_vjp",
        "linear_softmax_cross_entropy_loss",
        "linear_softmax_cross_entropy_loss_vjp",
    ),
    "gated linear units": ("gated_linear_unit",),
    "normalisation": ("normalization", "normalization_vjp"),
    "ragged dots": ("ragged_dot",),
    "gathers": ("csa_gather", "ragged_gather", "gather_chain", "gather_large_table"),
    "convolutions": ("convolutions", "transposed_conv"),
}
# Listings whose groups are each a family, under one kind.
KINDS_BY_LISTING = {
    "library": "other layers",
    "everyday": "other layers",
    "library2": "other layers",
    "indexing": "gathers",
    "convnets": "convolutions with what follows them",
    "primitives": "single ops",
    "decoding": "decode layers",
    "v4_vector": "single ops",
}

# Their measured peaks show that these were timed with other chunks or versions of XLA than their HLO has.
UNFITTED = ("attention in chunks", "ragged dots")
# Less the call floor of another machine, these f32 matmuls of 137 GFLOP take 159 to 179 us on v6e, or 768
# to 865 TFLOP/s. By device time no bf16 matmul of that size exceeds 748, so the floor is too large for them.
UNFITTED_IDS = tuple(f"jaxbench-level1-{task}" for task in (1, 2, 14, 16, 17))


def find_kind(group: str) -> str:
    """Return the kind in `KINDS` that lists `group`, or an empty string."""
    return next((kind for kind, groups in KINDS.items() if group in groups), "")


def list_cases() -> Iterator[Case]:
    for listing, default_kind in KINDS_BY_LISTING.items():
        for row in read_shared_cases(listing):
            kind = find_kind(row["group"])
            is_reliable = kind != "attention in chunks" and row["id"] not in UNFITTED_IDS
            yield create_case(row, kind or default_kind, kind, kind not in UNFITTED, is_reliable)


SUITE = Suite(
    title="Other people's programs",
    method="Uncompiled programs, so they test the compiler model and the op cost model together: Tokamax's "
    "ops as plain XLA (Apache-2.0) with the device times that it ships, JAXBench's layers, and published "
    "decode layers, gathers and vector ops. A family is a whole op, on every generation. Attention in chunks "
    "and ragged dots are in no fit: XLA's peak memory shows that the first ran with larger chunks than its "
    "HLO has, and the second under more than one version of XLA.",
    cases=list_cases,
    order=25,
)
