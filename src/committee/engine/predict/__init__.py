"""Prediction with stored trees."""
