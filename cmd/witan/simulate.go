package main

import (
	"github.com/spf13/cobra"

	"github.com/witan-fhe/witan/simulations"
)

func (a *app) simulateCommand() *cobra.Command {
	var plain bool
	cmd := &cobra.Command{
		Use:   "simulate SCENARIO",
		Short: "Play a scenario file with a node for each party on this machine",
		Args:  exactly("SCENARIO"),
		RunE: func(cmd *cobra.Command, args []string) error {
			scenario, err := simulations.Load(args[0])
			if err != nil {
				return cannotStart(err)
			}
			report, err := simulations.RunPlain(cmd.Context(), scenario)
			if err != nil {
				return cannotStart(err)
			}
			if err := a.print(cmd, report, func(p *printer) { p.with(report.WriteText) }); err != nil || !report.Failed() {
				return err
			}
			return errReported
		},
	}
	cmd.Flags().BoolVar(&plain, "plain", false, "compute without nodes or encryption")
	_ = cmd.MarkFlagRequired("plain")
	return cmd
}
