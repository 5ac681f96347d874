version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
    # The layers. Imports point down only:
    #   cmd/cairn > internal/cli > daemon, server, web > fleet > catalog, access, httpapi > the root package > engine > formats > internal/store
    depguard:
      rules:
        # main only starts the command line.
        main:
          list-mode: lax
          files:
            - "**/cmd/cairn/*.go"
            - "!$test"
          allow:
            - github.com/cairn-workspaces/cairn/internal/cli
          deny:
            - pkg: github.com/cairn-workspaces/cairn
              desc: imports point down only; see the layers in .golangci.yml
        # The root package is the API that every front door calls.
        api:
          list-mode: lax
          files:
            - "${config-path}/*.go"
            - "!$test"
          deny:
            - pkg: github.com/cairn-workspaces/cairn/internal/cli
              desc: front doors call the root package, not the reverse
            - pkg: github.com/cairn-workspaces/cairn/internal/daemon
              desc: front doors call the root package, not the reverse
        # Whatever is internal and no front door lies below the root package.
        engine:
          list-mode: lax
          files:
            - "**/internal/**"
            - "!**/internal/cli/**"
            - "!**/internal/daemon/**"
            - "!**/internal/server/**"
            - "!**/internal/web/**"
            - "!**/internal/fleet/**"
            - "!**/internal/catalog/**"
            - "!**/internal/access/**"
            - "!**/internal/httpapi/**"
            - "!$test"
          deny:
            - pkg: github.com/cairn-workspaces/cairn$
              desc: the root package calls the engine, not the reverse
            - pkg: github.com/cairn-workspaces/cairn/internal/cli
              desc: only main imports a front door
        # The formats know each other and the store.
        formats:
          list-mode: lax
          files:
            - "**/internal/listing/**"
            - "**/internal/pack/**"
            - "**/internal/wslog/**"
            - "**/internal/wire/**"
            - "!$test"
          allow:
            - github.com/cairn-workspaces/cairn/internal/listing
            - github.com/cairn-workspaces/cairn/internal/pack
            - github.com/cairn-workspaces/cairn/internal/wslog
            - github.com/cairn-workspaces/cairn/internal/wire
            - github.com/cairn-workspaces/cairn/internal/store
            - github.com/cairn-workspaces/cairn/internal/lru
          deny:
            - pkg: github.com/cairn-workspaces/cairn
              desc: imports point down only; see the layers in .golangci.yml
        # The store knows only bytes and names.
        store:
          list-mode: lax
          files:
            - "**/internal/store/**"
            - "!$test"
          allow:
            - github.com/cairn-workspaces/cairn/internal/store
            - github.com/cairn-workspaces/cairn/internal/lru
          deny:
            - pkg: github.com/cairn-workspaces/cairn
              desc: imports point down only; see the layers in .golangci.yml
  exclusions:
    rules:
      # A deferred Close is clean-up; code that writes checks Close itself.
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\(\)$'

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
