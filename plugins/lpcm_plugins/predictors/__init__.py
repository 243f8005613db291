"""Predictors make guides: predicted range images (spec/predictors.md)."""
