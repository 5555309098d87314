package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/witan-fhe/witan/party"
)

func (a *app) auditCommand() *cobra.Command {
	cmd := parent("audit", "Print this party's log of approvals, shares given and decryptions", &cobra.Command{
		Use:   "verify",
		Short: "Check that no entry of the audit log was edited, removed or reordered",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			entries, err := a.readAudit()
			if err != nil {
				return err
			}
			return a.print(cmd, map[string]int{"entries": len(entries)}, func(p *printer) {
				p.line("All %d entries are intact.", len(entries))
			})
		},
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		entries, err := a.readAudit()
		if len(entries) == 0 && err != nil {
			return err
		}
		if a.json && err != nil {
			return err // One object is all that a program expects.
		}
		// The entries before a damaged one are still good.
		return errors.Join(err, a.print(cmd, append([]party.AuditEntry{}, entries...), func(p *printer) {
			p.row("ENTRY", "TIME", "EVENT", "JOB", "NAME", "PARTIES", "DETAIL")
			for _, e := range entries {
				p.row(fmt.Sprint(e.Seq), e.Time.Local().Format(timeLayout), e.Event, e.Job, e.Name, strings.Join(e.Parties, ","), e.Detail)
			}
		}))
	}
	return cmd
}

func (a *app) readAudit() ([]party.AuditEntry, error) {
	home, err := a.existingHome()
	if err != nil {
		return nil, err
	}
	return party.ReadAudit(home)
}
