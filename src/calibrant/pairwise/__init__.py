"""Pairwise judges: their position bias, and a win rate that people's labels correct."""
