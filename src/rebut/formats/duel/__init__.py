"""Two participants argue over a Markdown document."""
