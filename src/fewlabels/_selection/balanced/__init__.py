"""The default method: a stratified sample, swapped and weighted to mirror the pool."""
