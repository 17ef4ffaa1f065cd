"""From a source's columns to a model's tensors, and what is learnt from the data on the way."""
