"""The global search for a start. It knows a formula's structure and the data's scales, no more.

Each file imports only those below it:

    stage         decides which series to search, fits them from what is found, and keeps the best
    budgets       whether a fit needs a search, and for how long
    starts        the search on a chunk, with subsamples of many rows and backfitting of many peaks
    canonical     which of the values that give one curve to return, and which others to name
    multistart    chooses each series' next trial, until its best minimum is confirmed
    separable     a formula on the rows of many series, and the kernel that runs their trials
    rules         how to draw each parameter, from the formula alone
    sampling      the random starts
    projection    the descent, by variable projection, and the candidate at which it ends
    structure     the formula's sums, products and symmetries
"""
