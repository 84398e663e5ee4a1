"""`rebut init`: detecting a project, writing its `rebut.toml`, and trying its guards in the sandbox."""
