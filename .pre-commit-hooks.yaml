- id: rebut-verify
  name: rebut verify
  description: Have AI agents argue over the staged change, and stop the commit unless it is SAFE.
  entry: rebut verify --staged
  language: python
  # pre-commit names no deleted file, and would skip a commit that only deletes.
  pass_filenames: false
  always_run: true
  stages: [pre-commit, manual]
