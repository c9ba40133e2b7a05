"""The design: which columns a linear fit has, and a basis for them that suits the data."""

from fitwell.models.linear.design.basis import Basis
from fitwell.models.linear.design.design import Design, count_terms, design_for, design_of, listed

__all__ = ["Basis", "Design", "count_terms", "design_for", "design_of", "listed"]
