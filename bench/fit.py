#!/usr/bin/env python3
"""Fits the constants that each suite names to its measurements, and again without each family."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

from accuracy import configs, held_out
from accuracy.cases import Fit, Suite, find_suites
from accuracy.solver import Parameter, Problem, Vector, solve_problem, solve_without_each_family

MIN_STORED_SHIFT = 0.01  # of a parameter's interval; a held-out value that moves less is not stored


def store_value(fit: Fit, parameter: Parameter, value: float) -> None:
    for generation in parameter.generations:
        configs.write_value(generation, parameter.key, value, f"fitted: {fit.fitted_to}")
    if parameter.generations == fit.generations and parameter.key in fit.constants:
        for generation in fit.extrapolated_to:
            configs.write_value(
                generation, parameter.key, value, f"estimated: as fitted on {', '.join(fit.generations)}"
            )


def list_held_out_constants(
    name: str, problem: Problem, x: Vector, jacobian: Vector
) -> Iterator[held_out.Constant]:
    for family, point in solve_without_each_family(problem, x, jacobian).items():
        for parameter, position, fitted in zip(problem.parameters, point, x, strict=True):
            if abs(position - fitted) >= MIN_STORED_SHIFT:
                generations, value = " ".join(parameter.generations), parameter.denormalize(position)
                yield held_out.Constant(name, family, generations, parameter.key, f"{value:.3g}")


def run_fit(name: str, index: int, suites: Mapping[str, Suite], options: argparse.Namespace) -> None:
    fit = suites[name].fits[index]
    cases = [case for source in fit.suites or [name] for case in suites[source].cases() if case.fitted]
    counts = Counter(case.generation for case in cases)
    # Without the profiles, which are not shipped, a generation can have too few cases.
    fit = replace(fit, generations=[one for one in fit.generations if counts[one] > len(fit.per_generation)])
    cases = [case for case in cases if case.generation in fit.generations]
    problem = Problem(fit, cases)
    print(f"{name} on {', '.join(fit.generations)}: {len(problem.cases)} cases", flush=True)
    if not problem.cases:
        return
    x, jacobian = solve_problem(problem, options.rounds)
    is_determined_mask = [column.any() for column in jacobian.T]
    for parameter, position, is_determined in zip(problem.parameters, x, is_determined_mask, strict=True):
        value = f"{parameter.denormalize(position):.3g}" if is_determined else "not determined by any case"
        previous = parameter.read_configured_value()
        print(f"  {','.join(parameter.generations)} {parameter.key} = {value}  (was {previous:.3g})")
        if options.write and is_determined:
            store_value(fit, parameter, parameter.denormalize(position))
    if options.write:
        fit_name = f"{name}.{index}"
        held_out.replace_constants(fit_name, list_held_out_constants(fit_name, problem, x, jacobian))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="modules of bench/accuracy/suites")
    parser.add_argument("--on", metavar="GENERATION", help="only the fits of this generation")
    parser.add_argument("--rounds", type=int, default=4, help="the maximum number of iterations of one fit")
    parser.add_argument("--write", action="store_true", help="store the values in configs/; then run make")
    options = parser.parse_args()
    suites = find_suites()
    for name, suite in find_suites(options.suites).items():
        for index, fit in enumerate(suite.fits):
            if options.on in (None, *fit.generations):
                run_fit(name, index, suites, options)


if __name__ == "__main__":
    main()
