version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  exclusions:
    presets: [std-error-handling]
    rules:
      # These packages are deprecated for other modules. Our tests still use them, because
      # moving their types to internal/testkit would break the released API.
      - linters: [staticcheck]
        text: 'SA1019: .*/(repo/repotest|orchestrator/simcluster|deploy/rig)"? is deprecated'
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports run one way: orchestrator, server, preload, repo, isotool, metadata.
    depguard:
      rules:
        metadata:
          files: ["${base-path}/metadata/**", "!$test"]
          deny:
            - {pkg: github.com/harvester-upgrade-repo/upgrade-repo/isotool, desc: imports run one way}
            - &repo {pkg: github.com/harvester-upgrade-repo/upgrade-repo/repo, desc: imports run one way}
            - &preload {pkg: github.com/harvester-upgrade-repo/upgrade-repo/preload, desc: imports run one way}
            - &server {pkg: github.com/harvester-upgrade-repo/upgrade-repo/server, desc: imports run one way}
            - &orchestrator {pkg: github.com/harvester-upgrade-repo/upgrade-repo/orchestrator, desc: imports run one way}
        isotool:
          files: ["${base-path}/isotool/**", "!$test"]
          deny: [*repo, *preload, *server, *orchestrator]
        repo:
          files: ["${base-path}/repo/**", "!$test"]
          deny: [*preload, *server, *orchestrator]
        preload:
          files: ["${base-path}/preload/**", "!$test"]
          deny: [*server, *orchestrator]
        no-kubernetes:
          files: ["${base-path}/{metadata,isotool,repo,preload,server,cmd/isotool}/**", "!$test"]
          deny:
            - *orchestrator
            - {pkg: k8s.io, desc: isotool does not link Kubernetes}
            - {pkg: sigs.k8s.io, desc: isotool does not link Kubernetes}

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
