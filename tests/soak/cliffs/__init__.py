"""Searches random queries for costs that grow faster than they should."""
