"""What `wrap` knows of other packages' scorers."""
