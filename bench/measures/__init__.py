"""One module for each measure, found by its name: p1.py is P1.

A module's docstring defines the measure, and its measure(run: Run) yields the measure's Ratios.
"""
