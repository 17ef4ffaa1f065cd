"""Charts and HTML of a fit, for a notebook and for a report. Only a driver draws them."""
