"""Judge a model on labels that played no part in its fit."""
