"""GitHub and GitHub Enterprise: reading a pull request, and writing on it. See docs/pipelines.md."""
