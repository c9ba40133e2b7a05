"""Fits as columns, and the writers that make documents, tables and text of them."""
