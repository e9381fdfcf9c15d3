"""What a problem is: variables, the graph that joins them, and weights."""
