"""The models that serve a clinic, and the runs that train and validate them."""
