"""Compare two experiments on the questions that both have answered."""
