"""Nonlinear least squares, for any model and objective.

    problem       a model, an objective, options and bounds
    evaluation    one pass over the rows: the cost, and the QR factor of the Jacobian
    objectives/   how residuals become a cost and working weights
    loop          the iteration, on `state`. It calls `subproblem` for the linear model, `steps`
                  for a trial, `acceptance` to judge it, and `termination` and `slides` to stop.
    solution      what a finished run amounts to, and `ranking` which of two is better
    solve         runs the loop from Python: in one kernel, on threads, or over partitions
    stalls        minima that the loop cannot confirm by itself
    robust/       starts that outliers cannot capture, and which rows the outliers are
    groups        rows in groups with parameters of their own

The loop sees rows only through their `Summary`, so it cannot tell memory from a cluster.
"""
