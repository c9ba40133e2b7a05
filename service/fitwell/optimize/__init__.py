"""Nonlinear least squares, for any model and objective.

    problem       a model, an objective, options and bounds
    evaluation    one pass over the rows: the cost, and the QR factor of the Jacobian
    objectives    how residuals become a cost and working weights
    loop          the iteration, on `state`. It calls `trust_region` for each step, and
                  `termination` to stop. `stochastic` has an iteration of its own.
    solution      what a finished run amounts to, and which of two is better
    solve         runs the loop from Python: in one kernel, on threads, or over partitions
    stalls        minima that the loop cannot confirm by itself
    robust/       the MM-estimator, and which rows are outliers
    groups        rows in groups with parameters of their own

The loop sees rows only through their `Summary`, so it cannot tell memory from a cluster.
"""
