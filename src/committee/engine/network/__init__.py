"""The kernel that trains dense neural networks.

All parameters of a network are one flat float32 array, of three parts:

1. For each layer, its weights with shape (n_inputs, n_outputs) and then its biases.
2. In an ensemble, for each layer, the members' scales with shape (ensemble_size, n_inputs).
3. The embeddings, with shape (n_vectors, embedding_size): those of numbers, then of categories.

The gradient and the optimiser's moments have the same layout.
"""
