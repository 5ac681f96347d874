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
    # The layers of docs/design.md, from the top. A package imports its own layer and those below.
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
          deny: &rest
            - pkg: github.com/cairn-workspaces/cairn
              desc: &down imports point down only; see the layers in docs/design.md
        # The command line starts the other front doors, and they do not know each other.
        front-doors:
          list-mode: lax
          files:
            - "**/internal/daemon/**"
            - "**/internal/server/**"
            - "**/internal/web/**"
            - "!$test"
          deny:
            - {pkg: github.com/cairn-workspaces/cairn/internal/cli, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/daemon, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/server, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/web, desc: *down}
        # The server's logic serves every front door alike.
        server-logic:
          list-mode: lax
          files:
            - "**/internal/fleet/**"
            - "**/internal/catalog/**"
            - "**/internal/access/**"
            - "**/internal/httpapi/**"
            - "!$test"
          deny:
            - {pkg: github.com/cairn-workspaces/cairn/internal/cli, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/daemon, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/server, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/web, desc: *down}
        # The root package is the API that all of the above call.
        api:
          list-mode: lax
          files:
            - "${config-path}/*.go"
            - "!$test"
          deny:
            - {pkg: github.com/cairn-workspaces/cairn/internal/cli, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/daemon, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/server, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/web, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/fleet, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/catalog, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/access, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/httpapi, desc: *down}
        # The engine is whatever is internal and not above the API, so a new package starts here.
        # The rules below hold the lower layers tighter.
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
            - {pkg: github.com/cairn-workspaces/cairn$, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/cli, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/daemon, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/server, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/web, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/fleet, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/catalog, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/access, desc: *down}
            - {pkg: github.com/cairn-workspaces/cairn/internal/httpapi, desc: *down}
        # Git's own formats know nothing of a workspace's directory.
        git:
          list-mode: lax
          files:
            - "**/internal/gitview/**"
            - "**/internal/gitodb/**"
            - "**/internal/gitrepo/**"
            - "**/internal/gitrules/**"
            - "**/internal/patch/**"
            - "!$test"
          allow:
            - github.com/cairn-workspaces/cairn/internal/gitview
            - github.com/cairn-workspaces/cairn/internal/gitodb
            - github.com/cairn-workspaces/cairn/internal/gitrepo
            - github.com/cairn-workspaces/cairn/internal/gitrules
            - github.com/cairn-workspaces/cairn/internal/patch
            - github.com/cairn-workspaces/cairn/internal/wslog
            - github.com/cairn-workspaces/cairn/internal/listing
            - github.com/cairn-workspaces/cairn/internal/pack
            - github.com/cairn-workspaces/cairn/internal/store
            - github.com/cairn-workspaces/cairn/internal/wire
            - github.com/cairn-workspaces/cairn/internal/lru
          deny: *rest
        # The formats know each other and the store.
        formats:
          list-mode: lax
          files:
            - "**/internal/wslog/**"
            - "**/internal/listing/**"
            - "**/internal/pack/**"
            - "!$test"
          allow:
            - github.com/cairn-workspaces/cairn/internal/wslog
            - github.com/cairn-workspaces/cairn/internal/listing
            - github.com/cairn-workspaces/cairn/internal/pack
            - github.com/cairn-workspaces/cairn/internal/store
            - github.com/cairn-workspaces/cairn/internal/wire
            - github.com/cairn-workspaces/cairn/internal/lru
          deny: *rest
        # A store knows only bytes and names.
        stores:
          list-mode: lax
          files:
            - "**/internal/store/**"
            - "**/internal/sealed/**"
            - "!$test"
          allow:
            - github.com/cairn-workspaces/cairn/internal/store
            - github.com/cairn-workspaces/cairn/internal/wire
            - github.com/cairn-workspaces/cairn/internal/lru
          deny: *rest
        # These know nothing else of Cairn. Nor do the oracles and servers of tests.
        basics:
          list-mode: lax
          files:
            - "**/internal/wire/**"
            - "**/internal/fsys/**"
            - "**/internal/lru/**"
            - "**/internal/progress/**"
            - "**/internal/syntax/**"
            - "**/internal/treetest/**"
            - "**/internal/browsertest/**"
            - "**/internal/pgtest/**"
            - "!$test"
          deny: *rest
        # Only tests and bench/ import what supports tests.
        product:
          list-mode: lax
          files:
            - "$all"
            - "!**/bench/**"
            - "!**/internal/treetest/**"
            - "!**/internal/browsertest/**"
            - "!**/internal/pgtest/**"
            - "!**/internal/store/storetest/**"
            - "!**/internal/store/s3test/**"
            - "!**/internal/store/cloudtest/**"
            - "!**/internal/store/testserver/**"
            - "!$test"
          deny:
            - {pkg: github.com/cairn-workspaces/cairn/internal/treetest, desc: &tests it is for tests only}
            - {pkg: github.com/cairn-workspaces/cairn/internal/browsertest, desc: *tests}
            - {pkg: github.com/cairn-workspaces/cairn/internal/pgtest, desc: *tests}
            - {pkg: github.com/cairn-workspaces/cairn/internal/store/storetest, desc: *tests}
            - {pkg: github.com/cairn-workspaces/cairn/internal/store/s3test, desc: *tests}
            - {pkg: github.com/cairn-workspaces/cairn/internal/store/cloudtest, desc: *tests}
            - {pkg: github.com/cairn-workspaces/cairn/internal/store/testserver, desc: *tests}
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
