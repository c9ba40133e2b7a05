"""Global fits: several series of one formula, with some parameters in common.

fit         the stages in order, the warnings and the response
search      starts from a few series alone, the robust scale, and the choice among minima
intervals   the limits of the shared parameters, of each series' own, and across series
solution    the series laid out for `optimize.groups`, and one descent of them all
"""
