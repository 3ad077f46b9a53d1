"""Robust bounded least squares over the constants of one `Fit`."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from accuracy import configs
from accuracy.cases import Case, Fit, Prediction, predict_cases

Vector = NDArray[np.float64]

NOISE = 0.05  # a log error beyond this counts linearly, which limits the influence of outliers
REGULARIZATION = 0.02  # towards the middle of each interval; it decides constants that no case depends on
FINITE_DIFFERENCE = 0.02  # of an interval: wider than the steps that a change of tile size causes


class Parameter(NamedTuple):
    """A configuration key with one value for `generations`, between `low` and `high`."""

    key: str
    generations: Sequence[str]
    low: float
    high: float

    def denormalize(self, position: float) -> float:
        return self.low + float(position) * (self.high - self.low)

    def read_configured_value(self) -> float:
        return configs.read_value(self.generations[0], self.key)


def sample_cases(cases: Sequence[Case]) -> list[Case]:
    """Keep about 4 sqrt(n) evenly spaced cases of the n of each kind and generation."""
    groups = defaultdict(list)
    for case in cases:
        groups[case.kind, case.generation].append(case)
    return [case for group in groups.values() for case in group[:: math.ceil(math.sqrt(len(group)) / 4)]]


class Problem:
    """A point `x` holds each parameter's position in its interval, from 0 to 1."""

    def __init__(self, fit: Fit, cases: Sequence[Case]) -> None:
        self.fit, self.cases = fit, sample_cases(cases)
        self.group_sizes = Counter((case.kind, case.generation) for case in cases)
        self.parameters = [Parameter(key, fit.generations, *span) for key, span in fit.constants.items()]
        self.parameters += [
            Parameter(key, [generation], *span)
            for generation in fit.generations
            for key, span in {**fit.per_generation, **fit.generation_specific.get(generation, {})}.items()
        ]
        # A change to one generation leaves the predictions of the others unchanged.
        self.predict_generation = lru_cache(4 * len(fit.generations))(self._predict_generation)

    def _predict_generation(self, generation: str, *settings: tuple[str, float]) -> list[Prediction]:
        cases = [case for case in self.cases if case.generation == generation]
        return predict_cases(cases, [dict(settings)] * len(cases))

    def read_configured_point(self) -> Vector:
        positions = [(p.read_configured_value() - p.low) / (p.high - p.low) for p in self.parameters]
        return np.array(np.clip(positions, 0.0, 1.0))

    def compute_predictions(self, x: Vector) -> list[Prediction]:
        predictions = []
        for generation in self.fit.generations:
            pairs = zip(self.parameters, x, strict=True)
            settings = [
                (p.key, p.denormalize(position)) for p, position in pairs if generation in p.generations
            ]
            predictions += self.predict_generation(generation, *settings)
        return predictions

    def compute_residuals(self, x: Vector) -> Vector:
        points = (
            np.array([point for prediction in self.compute_predictions(x) for point in prediction.points])
            + 1e-9
        )
        return np.array(np.log(points[:, 0] / points[:, 1]))

    def compute_jacobian(self, x: Vector) -> Vector:
        residuals = self.compute_residuals(x)
        steps = np.diag(np.where(x < 0.5, FINITE_DIFFERENCE, -FINITE_DIFFERENCE))
        return np.column_stack(
            [(self.compute_residuals(x + step) - residuals) / step.sum() for step in steps]
        )

    def compute_weights(self, x: Vector) -> Vector:
        """A kind with many cases does not dominate the others. The ops of a case count by their time."""
        case_counts = Counter((case.kind, case.generation) for case in self.cases)
        weights = []
        for case, points, *_ in self.compute_predictions(x):
            total = sum(measured for _, measured in points)
            group = case.kind, case.generation
            weight = len(points) ** 0.25 * self.group_sizes[group] ** 0.75 / case_counts[group]
            weights += [case.weight * weight * measured / total for _, measured in points]
        return np.array(weights)


def compute_loss(residuals: Vector, weights: Vector, x: Vector) -> float:
    return float(weights @ np.hypot(residuals, NOISE) + REGULARIZATION * np.sum((x - 0.5) ** 2))


def solve_linearized(
    jacobian: Vector, residuals: Vector, weights: Vector, start: Vector, damping: float
) -> Vector:
    """Minimize the loss of the model linearized at `start`, by iteratively reweighted least squares."""
    x, identity = start, np.eye(len(start))
    for _ in range(30):
        current = residuals + jacobian @ (x - start)
        weighted = jacobian.T * (weights / np.hypot(current, NOISE))
        gradient = weighted @ current + 2 * REGULARIZATION * (x - 0.5) + damping * (x - start)
        is_free = ~(((x == 0) & (gradient > 0)) | ((x == 1) & (gradient < 0)))
        hessian = (weighted @ jacobian) * np.outer(is_free, is_free) + (
            2 * REGULARIZATION + damping
        ) * identity
        x = np.clip(x - np.linalg.solve(hessian, gradient * is_free), 0, 1)
    return x


def solve_problem(problem: Problem, max_iterations: int) -> tuple[Vector, Vector]:
    """Levenberg-Marquardt from the configured values. Return the optimum and the last Jacobian."""
    x, damping = problem.read_configured_point(), 0.05
    weights, residuals = problem.compute_weights(x), problem.compute_residuals(x)
    jacobian = problem.compute_jacobian(x)
    for iteration in range(max_iterations):
        if iteration:
            jacobian = problem.compute_jacobian(x)
        previous_loss = compute_loss(residuals, weights, x)
        for _ in range(5):
            trial = solve_linearized(jacobian, residuals, weights, x, damping)
            trial_residuals = problem.compute_residuals(trial)
            if compute_loss(trial_residuals, weights, trial) < previous_loss:
                x, residuals, damping = trial, trial_residuals, damping / 3
                break
            damping *= 8
        if compute_loss(residuals, weights, x) > 0.995 * previous_loss:
            break
    return x, jacobian


def solve_without_each_family(problem: Problem, x: Vector, jacobian: Vector) -> dict[str, Vector]:
    """Leave-one-family-out optima, on the model linearized at the optimum `x`.

    Each is `x` plus the shift that removing the family causes in the linearized optimum. A constant that only
    one family determines returns to the middle of its interval.
    """
    residuals, weights = problem.compute_residuals(x), problem.compute_weights(x)
    predictions = problem.compute_predictions(x)
    families = np.array(
        [prediction.case.get_family() for prediction in predictions for _ in prediction.points]
    )
    optimum = solve_linearized(jacobian, residuals, weights, x, 0)
    return {
        str(family): np.clip(
            x + solve_linearized(jacobian, residuals, weights * (families != family), x, 0) - optimum, 0, 1
        )
        for family in np.unique(families)
    }
