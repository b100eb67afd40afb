"""An agent's runtime: it declares the methods, then claims and runs the calls to them."""
