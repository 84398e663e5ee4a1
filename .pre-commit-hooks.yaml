- id: rebut-verify
  name: rebut verify
  description: Have AI agents argue over the staged change, and stop the commit unless it is SAFE.
  entry: rebut verify --base HEAD
  language: python
  types: [text]
  exclude: '(\.lock|-lock\.(json|yaml)|\.min\.(js|css))$'
  require_serial: true
  stages: [pre-commit, manual]
