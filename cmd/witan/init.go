package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/witan-fhe/witan/party"
	"github.com/witan-fhe/witan/transport/p2p"
)

func (a *app) initCommand() *cobra.Command {
	var listen, out string
	cmd := &cobra.Command{
		Use:   "init NAME",
		Short: "Make this party's identity, and its public card",
		Long: `Make a home for this party, with its secrets under a passphrase, and write
NAME.card. The card is public: send it to whoever creates the group.

At least one party, the combiner, must listen. The others only dial out.`,
		Example: "  witan init basel\n  witan init bern --listen bern.example.org:7400",
		Args:    exactly("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			setup, out := party.Setup{Name: args[0], Listen: listen}, cmp.Or(out, args[0]+".card")
			home, err := a.homeDir()
			if err != nil {
				return err
			}
			if listen != "" {
				if err := p2p.CheckAddress(listen); err != nil {
					return err
				}
			}
			if card, err := party.OwnCard(home); err == nil {
				return withHint(fmt.Errorf("%s is already the home of %s", home, card.Name()),
					"'witan card' writes its card again; for another party, name another folder with --home")
			}
			if err := absent(out); err != nil {
				return err
			}
			if setup.Passphrase, err = a.passphrase(cmd.Context(), true); err != nil {
				return err
			}
			card, err := party.Init(home, setup)
			if err != nil {
				return err
			}
			return a.saveCard(cmd, card, home, out)
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "", "the `HOST:PORT` at which the other parties reach this one")
	cmd.Flags().StringVar(&out, "out", "", "the card's `file` (default NAME.card)")
	return cmd
}

func (a *app) cardCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "card",
		Short: "Write this party's public card again",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, err := a.homeDir()
			if err != nil {
				return err
			}
			card, err := party.OwnCard(home)
			if err != nil {
				return err
			}
			return a.saveCard(cmd, card, home, cmp.Or(out, card.Name()+".card"))
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "the card's `file` (default NAME.card)")
	return cmd
}

func (a *app) saveCard(cmd *cobra.Command, card *party.Card, home, path string) error {
	if err := card.Save(path); err != nil {
		return withHint(err, "the home is ready; write its card with 'witan card --out FILE'")
	}
	value := map[string]string{"name": card.Name(), "address": card.Address(), "home": home, "card": path}
	return a.print(cmd, value, func(p *printer) {
		p.line("The home of %s is %s.", card.Name(), home)
		p.line("Send %s, which is public, to whoever creates the group.", path)
	})
}

// absent keeps a command from overwriting a file.
func absent(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return withHint(fmt.Errorf("%s exists already", path), "move it away, or name another file")
	}
	return nil
}
