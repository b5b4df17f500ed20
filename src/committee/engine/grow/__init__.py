"""The growers: leaf-wise for gradient boosting, depth-wise for forests, and one for stumps."""
