import numpy as np

from stacking.learners.linear.path import fit_penalty_path


def fit_path(solutions, monitor):
    return fit_penalty_path(
        solutions,
        monitor=monitor,
        compute_validation_losses=lambda intercept, coefficients: [intercept + coefficients[1]],
        patience=1,
    )


def generate_solutions():
    return ((float(step), np.array([step, 10.0 * step])) for step in range(4))


def test_fit_penalty_path_keeps_every_solution_without_a_monitor():
    intercepts, coefficients = fit_path(generate_solutions(), None)
    assert intercepts.tolist() == [0, 1, 2, 3]
    assert coefficients.tolist() == [[0, 0], [1, 10], [2, 20], [3, 30]]


def test_fit_penalty_path_solves_no_step_after_the_monitor_stops(build_monitor):
    solutions = generate_solutions()
    monitor = build_monitor(["validation set"], 2)
    intercepts, _ = fit_path(solutions, monitor)
    assert intercepts.tolist() == [0, 1]
    assert monitor.losses == [[0], [11]]
    assert len(list(solutions)) == 2
