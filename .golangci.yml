version: "2"
run:
  build-tags: [e2e, gpu, heavy]
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nilerr, nolintlint, unconvert, unparam, usestdlibvars]
  settings:
    # Each directory of internal/ imports only itself and those before it. docs/development.md describes them.
    # The longest prefix that matches an import decides, so each rule denies internal/ and allows its exceptions.
    depguard:
      rules:
        base:
          files: ["**/internal/base/**", "!$test"]
          list-mode: lax
          deny: &internal [{pkg: stackbuild/internal, desc: it comes later in the order of docs/development.md}]
          allow: [stackbuild/internal/base]
        abi:
          files: ["**/internal/abi/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow: [stackbuild/internal/base, stackbuild/internal/abi]
        rules:
          files: ["**/internal/rules/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow: [stackbuild/internal/base, stackbuild/internal/abi, stackbuild/internal/rules]
        stack:
          files: ["**/internal/stack/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow: [
            stackbuild/internal/base, stackbuild/internal/abi, stackbuild/internal/rules, stackbuild/internal/stack
          ]
        lock:
          files: ["**/internal/lock/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow: [
            stackbuild/internal/base, stackbuild/internal/abi, stackbuild/internal/rules, stackbuild/internal/stack,
            stackbuild/internal/lock
          ]
        image:
          files: ["**/internal/image/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow: [
            stackbuild/internal/base, stackbuild/internal/abi, stackbuild/internal/rules, stackbuild/internal/stack,
            stackbuild/internal/lock, stackbuild/internal/image
          ]
        plan:
          files: ["**/internal/plan/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow: [
            stackbuild/internal/base, stackbuild/internal/abi, stackbuild/internal/rules, stackbuild/internal/stack,
            stackbuild/internal/plan
          ]
        packages:
          files: ["**/internal/packages/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow: [
            stackbuild/internal/base, stackbuild/internal/abi, stackbuild/internal/rules, stackbuild/internal/stack,
            stackbuild/internal/lock, stackbuild/internal/image, stackbuild/internal/plan,
            stackbuild/internal/packages
          ]
        compare:
          files: ["**/internal/compare/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow: [
            stackbuild/internal/base, stackbuild/internal/abi, stackbuild/internal/rules, stackbuild/internal/stack,
            stackbuild/internal/lock, stackbuild/internal/image, stackbuild/internal/plan,
            stackbuild/internal/packages, stackbuild/internal/compare
          ]
        audit:
          files: ["**/internal/audit/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow: [
            stackbuild/internal/base, stackbuild/internal/abi, stackbuild/internal/rules, stackbuild/internal/stack,
            stackbuild/internal/lock, stackbuild/internal/image, stackbuild/internal/plan,
            stackbuild/internal/packages, stackbuild/internal/compare, stackbuild/internal/audit
          ]
        recipe:
          files: ["**/internal/recipe/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow: [
            stackbuild/internal/base, stackbuild/internal/abi, stackbuild/internal/rules, stackbuild/internal/stack,
            stackbuild/internal/lock, stackbuild/internal/image, stackbuild/internal/plan,
            stackbuild/internal/packages, stackbuild/internal/compare, stackbuild/internal/audit,
            stackbuild/internal/recipe
          ]
        buildkit:
          files: ["**/internal/buildkit/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow: [
            stackbuild/internal/base, stackbuild/internal/abi, stackbuild/internal/rules, stackbuild/internal/stack,
            stackbuild/internal/lock, stackbuild/internal/image, stackbuild/internal/plan,
            stackbuild/internal/packages, stackbuild/internal/compare, stackbuild/internal/audit,
            stackbuild/internal/recipe, stackbuild/internal/buildkit
          ]
        site:
          files: ["**/internal/site/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow: [
            stackbuild/internal/base, stackbuild/internal/abi, stackbuild/internal/rules, stackbuild/internal/stack,
            stackbuild/internal/lock, stackbuild/internal/image, stackbuild/internal/plan,
            stackbuild/internal/packages, stackbuild/internal/compare, stackbuild/internal/audit,
            stackbuild/internal/recipe, stackbuild/internal/buildkit, stackbuild/internal/site
          ]
        host:
          files: ["**/internal/host/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow: [
            stackbuild/internal/base, stackbuild/internal/abi, stackbuild/internal/rules, stackbuild/internal/stack,
            stackbuild/internal/lock, stackbuild/internal/image, stackbuild/internal/plan,
            stackbuild/internal/packages, stackbuild/internal/compare, stackbuild/internal/audit,
            stackbuild/internal/recipe, stackbuild/internal/buildkit, stackbuild/internal/site,
            stackbuild/internal/host
          ]
        pipeline:
          files: ["**/internal/pipeline/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow: [
            stackbuild/internal/base, stackbuild/internal/abi, stackbuild/internal/rules, stackbuild/internal/stack,
            stackbuild/internal/lock, stackbuild/internal/image, stackbuild/internal/plan,
            stackbuild/internal/packages, stackbuild/internal/compare, stackbuild/internal/audit,
            stackbuild/internal/recipe, stackbuild/internal/buildkit, stackbuild/internal/site,
            stackbuild/internal/host, stackbuild/internal/pipeline
          ]
        report:
          files: ["**/internal/report/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow: [
            stackbuild/internal/base, stackbuild/internal/abi, stackbuild/internal/rules, stackbuild/internal/stack,
            stackbuild/internal/lock, stackbuild/internal/image, stackbuild/internal/plan,
            stackbuild/internal/packages, stackbuild/internal/compare, stackbuild/internal/audit,
            stackbuild/internal/recipe, stackbuild/internal/buildkit, stackbuild/internal/site,
            stackbuild/internal/host, stackbuild/internal/pipeline, stackbuild/internal/report
          ]
        only-buildkit-imports-buildkit:
          files: ["$all", "!**/internal/buildkit/**", "!$test"]
          deny: [{pkg: github.com/moby/buildkit, desc: only internal/buildkit talks to BuildKit}]
    misspell:
      ignore-rules: [rela]
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
