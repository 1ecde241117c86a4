"""Streams of rows from Python, tables and Vowpal Wabbit text, for the online learners."""


def is_online(value: object) -> bool:
    """Whether it is an online learner or sampler, without importing numba to find out."""
    return type(value).__module__.startswith((__name__, "fewlabels._importance_updates"))
