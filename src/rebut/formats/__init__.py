"""One folder for each kind of debate. Shared code finds them through `rebut.engine.format`."""
