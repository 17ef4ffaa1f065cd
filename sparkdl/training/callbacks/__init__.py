"""What follows a fit as it runs."""
