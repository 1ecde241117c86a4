"""Fitted models of numbers and of classes, behind one interface."""
