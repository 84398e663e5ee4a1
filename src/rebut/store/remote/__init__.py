"""A team's store as a client sees it, over HTTP. It needs nothing beyond rebut's usual dependencies."""
