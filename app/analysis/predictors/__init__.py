"""The stored forms of a model. Each holds only arrays and names, and scores with NumPy."""
