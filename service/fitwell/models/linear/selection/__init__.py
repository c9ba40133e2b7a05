"""Sweeps, and the choice of a penalty or a degree by held-out error.

A `Path` is a family of fits. A `Validator` scores one by `k_fold` or `leave_one_out`, and `choice`
searches a grid of values for the best.
"""
