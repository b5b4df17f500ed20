"""The stored form of trees."""
