"""The public calls: validate, choose a route, assemble the result."""
