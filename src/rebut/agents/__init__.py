"""What can fill a seat. Each kind is a module with `build(binding) -> Agent`, imported only when chosen."""
