"""Members that read a dense, scaled matrix: networks, kernel ridge, neighbours, linear models."""
