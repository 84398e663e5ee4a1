name: rebut
on: pull_request

permissions:
  contents: read
  security-events: write

jobs:
  verify:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: OWNER/rebut@main # Your copy of rebut, best pinned to a commit.
        with:
          agents: anthropic:claude-sonnet-4-5
          max-cost: 2
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
