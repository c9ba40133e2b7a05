"""Linear fits. Each stage is one call of a kernel over all the series of a chunk.

    design          which columns there are, and a basis for them that suits the data
    state           the record of each series, which the stages fill in
    summaries       the rows, reduced to a Gram matrix
    factoring       its Cholesky factor, or for a hard series a QR factor of the rows
    least_squares   the solution, and its iterative refinement
    solvers         the same under a penalty or bounds
    influence       residuals, leverage, and the sandwiches of robust standard errors
    stages          what runs the first of these, and writes the columns of the answer

`ols` and `penalised` run the rest in turn, and `selection` chooses a penalty or a degree by
cross-validation.
"""
