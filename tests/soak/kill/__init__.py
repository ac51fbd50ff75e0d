"""Kills the server at random under load, and checks every stream after each recovery."""
