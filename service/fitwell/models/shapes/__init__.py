"""Orthogonal distance fits of shapes.

Each shape is a file with its distance, its start and its result. They share:

    geometry   what a shape declares, and the coordinates that it is described in
    starts     the space that the points span, and algebraic fits
    fit        the stages that find the best shape of each series
    results    its dimensions, their errors, and how the points lie around it
"""
