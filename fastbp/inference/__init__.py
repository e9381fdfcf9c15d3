"""The methods, and the one driver that runs them."""
