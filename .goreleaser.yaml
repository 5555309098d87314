# Builds a release: goreleaser release --clean, or --snapshot to try it out.
# The CUDA build needs the toolkit at CUDA_HOME, and is left out where that is not set.
version: 2
project_name: witan

before:
  hooks:
    - go run ./cmd/witan manual bin/share
    - sh -c "gzip -9nf bin/share/man/*.1"

builds:
  - id: cpu
    main: ./cmd/witan
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    ldflags: &ldflags ["-s -w -X main.version={{ .Version }} -X main.commit={{ .FullCommit }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - id: cuda
    main: ./cmd/witan
    skip: '{{ not (isEnvSet "CUDA_HOME") }}'
    tool: ./packaging/cuda-go.sh
    tags: [cuda]
    goos: [linux]
    goarch: [amd64]
    ldflags: *ldflags
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - id: cpu
    ids: [cpu]
    wrap_in_directory: true
    format_overrides:
      - {goos: windows, formats: [zip]}
    files: &archived
      - LICENSE
      - README.md
      - docs/*
      - {src: bin/share/man/*.1.gz, dst: man, strip_parent: true}
      - {src: bin/share/completions/*, dst: completions, strip_parent: true}
  - id: cuda
    ids: [cuda]
    name_template: "witan-cuda_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    wrap_in_directory: true
    files: *archived

nfpms:
  - id: cpu
    ids: [cpu]
    formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    section: science
    homepage: https://github.com/witan-fhe/witan
    maintainer: The witan project
    license: Apache-2.0
    description: |-
      Compute on several organisations' data without anyone seeing it
      Nodes make one collective key that nobody holds, compute on encrypted data,
      and decrypt only what the parties approved.
    dependencies: [passwd]
    scripts:
      postinstall: packaging/postinstall.sh
      preremove: packaging/preremove.sh
    contents:
      - {src: packaging/witan.service, dst: /usr/lib/systemd/system/witan.service}
      - {src: packaging/environment, dst: /etc/witan/environment, type: config|noreplace, file_info: {mode: 0600}}
      - {src: packaging/cuda.conf, dst: /usr/share/doc/witan/examples/cuda.conf}
      - {src: LICENSE, dst: /usr/share/doc/witan/copyright}
      - {src: docs/*.md, dst: /usr/share/doc/witan/}
      - {src: bin/share/man/*.1.gz, dst: /usr/share/man/man1/}
      - {src: bin/share/completions/witan.bash, dst: /usr/share/bash-completion/completions/witan}
      - {src: bin/share/completions/witan.zsh, dst: /usr/share/zsh/vendor-completions/_witan}
      - {src: bin/share/completions/witan.fish, dst: /usr/share/fish/vendor_completions.d/witan.fish}

checksum:
  name_template: checksums.txt

changelog:
  disable: true

release:
  github: {owner: witan-fhe, name: witan}
