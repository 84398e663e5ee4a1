name: rebut
on: pull_request

permissions:
  contents: read # With `write`, rebut can also resolve the threads of fixed findings.
  pull-requests: write
  # For code scanning. Without it, drop these two and set `upload-sarif: false`.
  security-events: write
  actions: read

# One review at a time, so that each finds the proofs of the one before.
concurrency: rebut-${{ github.event.pull_request.number }}

jobs:
  verify:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          # For guards that need these files.
          submodules: recursive
          lfs: true
          persist-credentials: false
      - uses: OWNER/rebut@main # Your copy of rebut, best pinned to a commit.
        with:
          agents: anthropic:claude-sonnet-5-5
          max-cost: 2
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
