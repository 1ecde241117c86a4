"""The members of a blend that scikit-learn fits."""
