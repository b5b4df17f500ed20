"""The kernel that trains dense neural networks.

All parameters of a network are one flat float32 array: for each layer, its weights with shape
(n_inputs, n_outputs) and then its biases. The gradient and Adam's moments have the same layout.
"""
