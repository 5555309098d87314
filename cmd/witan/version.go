package main

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/witan-fhe/witan/gpu"
)

// version and commit are set by the linker in a release.
var version, commit string

type buildInfo struct {
	Version  string   `json:"version"`
	Commit   string   `json:"commit"`
	Backends []string `json:"backends"`
	Go       string   `json:"go"`
	Platform string   `json:"platform"`
}

func build() buildInfo {
	b := buildInfo{version, cmp.Or(commit, "unknown"), []string{"cpu"}, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	if gpu.Built() {
		b.Backends = append(b.Backends, "cuda")
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		b.Version = cmp.Or(b.Version, strings.Trim(info.Main.Version, "v()"))
		for _, s := range info.Settings {
			if s.Key == "vcs.revision" {
				b.Commit = s.Value
			} else if s.Key == "vcs.modified" && s.Value == "true" {
				b.Commit += " (modified)"
			}
		}
	}
	return b
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Show the version, the commit and the backends of this build",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			b := build()
			return a.print(cmd, b, func(p *printer) {
				p.line("witan %s", b.Version)
				p.row("commit", b.Commit)
				p.row("backends", strings.Join(b.Backends, ", "))
				p.row("built", b.Go+" for "+b.Platform)
			})
		},
	}
}

// manualCommand serves those who package witan.
func manualCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "manual DIR",
		Short:  "Write man pages and shell completions into a folder",
		Hidden: true,
		Args:   exactly("DIR"),
		RunE: func(cmd *cobra.Command, args []string) error {
			root, man, completions := cmd.Root(), filepath.Join(args[0], "man"), filepath.Join(args[0], "completions")
			if err := errors.Join(os.MkdirAll(man, 0o755), os.MkdirAll(completions, 0o755)); err != nil {
				return err
			}
			return errors.Join(
				doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "witan", Manual: "witan manual"}, man),
				root.GenBashCompletionFileV2(filepath.Join(completions, "witan.bash"), true),
				root.GenZshCompletionFile(filepath.Join(completions, "witan.zsh")),
				root.GenFishCompletionFile(filepath.Join(completions, "witan.fish"), true),
				root.GenPowerShellCompletionFileWithDesc(filepath.Join(completions, "witan.ps1")),
			)
		},
	}
}
