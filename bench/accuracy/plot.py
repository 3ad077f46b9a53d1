"""Predicted against measured, as one SVG with a panel for each suite."""

import math
from collections.abc import Mapping, Sequence
from html import escape

from accuracy.cases import GENERATIONS, Prediction

# Okabe and Ito's palette, which is distinguishable with common color vision deficiencies.
COLORS = dict(
    zip(
        GENERATIONS,
        ("#000000", "#CC79A7", "#D55E00", "#009E73", "#E69F00", "#0072B2", "#56B4E9"),
        strict=True,
    )
)
SIDE, LEFT, TOP, GAP, COLUMNS = 210, 62, 30, 86, 3
BAND = 1.2


def format_time_label(exponent: int) -> str:
    unit, power = next((u, p) for u, p in (("s", 0), ("ms", -3), ("µs", -6), ("ns", -9)) if exponent >= p)
    return f"{10 ** (exponent - power)} {unit}"


def draw_panel(title: str, predictions: Sequence[Prediction]) -> str:
    totals = [prediction.totals for prediction in predictions]
    low, high = math.floor(math.log10(min(map(min, totals)))), math.ceil(math.log10(max(map(max, totals))))
    scale = SIDE / (high - low)
    band = math.log10(BAND) * scale
    parts = [
        f'<text x="-50" y="-14" font-weight="bold" font-size="12">{escape(title)}</text>',
        f'<path d="M0 {SIDE}v{-band:.1f}L{SIDE - band:.1f} 0H{SIDE}v{band:.1f}L{band:.1f} {SIDE}z" '
        'fill="#ddd"/>',
        f'<path d="M0 0V{SIDE}H{SIDE}" fill="none" stroke="#666"/>',
        f'<text x="{SIDE / 2}" y="{SIDE + 32}" text-anchor="middle">measured</text>',
        f'<text transform="translate(-48 {SIDE / 2})rotate(-90)" text-anchor="middle">predicted</text>',
    ]
    for exponent in range(low, high + 1, math.ceil((high - low) / 4)):
        offset, label = (exponent - low) * scale, format_time_label(exponent)
        parts += [
            f'<path d="M{offset:.1f} {SIDE}v4M0 {SIDE - offset:.1f}h-4" stroke="#666"/>',
            f'<text x="{offset:.1f}" y="{SIDE + 16}" text-anchor="middle">{label}</text>',
            f'<text x="-6" y="{SIDE - offset + 4:.1f}" text-anchor="end">{label}</text>',
        ]
    for prediction in predictions:
        y, x = ((math.log10(seconds) - low) * scale for seconds in prediction.totals)
        color = COLORS[prediction.case.generation]
        parts.append(f'<circle cx="{x:.1f}" cy="{SIDE - y:.1f}" r="2" fill="{color}" opacity=".65"/>')
    return "\n".join(parts)


def draw_plot(panels: Mapping[str, Sequence[Prediction]]) -> str:
    width, height = COLUMNS * (SIDE + GAP), math.ceil(len(panels) / COLUMNS) * (SIDE + GAP) + 20
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="11" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    for index, (title, predictions) in enumerate(panels.items()):
        x, y = LEFT + index % COLUMNS * (SIDE + GAP), TOP + index // COLUMNS * (SIDE + GAP)
        parts.append(f'<g transform="translate({x} {y})">\n{draw_panel(title, predictions)}\n</g>')
    for index, (generation, color) in enumerate(COLORS.items()):
        x = LEFT + 64 * index
        parts.append(f'<circle cx="{x}" cy="{height - 18}" r="4" fill="{color}"/>')
        parts.append(f'<text x="{x + 8}" y="{height - 14}">{generation}</text>')
    note = f"The grey band is within a factor of {BAND}."
    parts.append(f'<text x="{LEFT + 64 * len(COLORS) + 20}" y="{height - 14}">{note}</text>')
    return "\n".join([*parts, "</svg>\n"])
