version: "2"
run:
  timeout: 15m
  build-tags: [nodes, screenshots]
linters:
  default: standard
  enable:
  - errorlint
  - misspell
  - revive
  - unconvert
  - unparam
  exclusions:
    generated: strict
    presets:
    - std-error-handling
    paths:
    - ^generated/
    rules:
    # These packages are deprecated for other modules. This module still uses them.
    - linters: [staticcheck]
      text: '^SA1019: "?nodeconfig\.dev/nodeconfig/(apiserver|artifacts|hack/sandbox|registry/nodeconfig|test/harness|test/harness/scene)"? is deprecated'
formatters:
  enable:
  - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
