def pytest_addoption(parser):
    """pytest knows this option only when the command names this folder, or a file in it."""
    parser.addoption("--histories", type=int, help="how many histories to try")
