"""Profile-likelihood intervals, of parameters and of quantities derived from them.

The confidence region is where the cost exceeds its minimum by less than a threshold. A limit of any
quantity g(θ) is the extreme of g in that region, so one method finds them all.

    quantities    the functions g, the threshold, and the linear intervals that profiles start from
    extreme       the search for one limit
    solve         all the limits of a fit: of many small ones in one kernel, or of a large one
"""
