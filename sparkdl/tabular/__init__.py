"""Tables as they are: measuring their columns, the default network, predictions and importance."""
