"""One module for each measure, which has the module's name.

A module's docstring defines the measure, and its measure(run: Run) yields the measure's Ratios.
"""
